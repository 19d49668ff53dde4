"""One module for each command, named after it, with the record of its options."""

SUMMARIES = {
    "demo": "Draw some figures, train on them, and show what the chains find.",
    "label": "Label frames in the browser, with a model that learns as you go.",
    "train": "Train a model on labelled frames.",
    "detect": "Run a model over images and videos.",
    "track": "Follow objects from their boxes in a first frame.",
    "review": "Proofread a run in the browser, and draw its scale and zones.",
    "correct": "Swap, merge or delete identities in a linked video, or undo that.",
    "evaluate": "Compare a run with labels.",
    "measure": "Write each animal's distance, speed and time in zones, and each pair's distance.",
    "export": "Write a run's results for other tools.",
    "suggest": "Write frames worth labelling as a DeepLabCut project.",
    "overlay": "Draw a run's detections on its frames.",
    "report": "Write one self-contained HTML page about a run, or comparing several.",
    "explain": "Draw why a model answers as it does for one image.",
    "run": "Carry out a job file: train, detect, evaluate, export, measure and report.",
    "status": "Show how far a run or a model has got.",
}
"""Here, so that listing the commands imports none of them."""
