from chainsdask.core.records import Frame
from tests.io.labels.samples import PLAIN, assert_clean, boxes_of, read_text


def test_a_name_typed_in_two_ways_is_one_part(folder):
    labels = read_text(folder, PLAIN.replace("img1.png,nose", "img1.png,Nose."))
    assert_clean(labels, folder)
    assert "'Nose.' is read as 'nose'" in labels.notes[0]


def test_named_instances_are_individuals_and_numbered_poses_are_not(folder):
    table = "image,instance,label,x,y\nimg0.png,Ada,nose,1,2\nimg0.png,Bo,nose,3,4\nimg1.png,Bo,nose,5,6\n"
    labels = read_text(folder, table)
    assert [labels.individuals[one.identity] for one in labels.instances()] == ["Ada", "Bo", "Bo"]
    ranked = read_text(folder, table.replace("Ada", "0").replace("Bo", "1"))
    assert not ranked.individuals
    assert [one.identity for one in ranked.instances()] == [None] * 3


def test_corrected_detections_are_labels(folder):
    table = f"source,frame,instance,label,x,y,width,height,score\n{folder}/img0.png,0,3,cat,10,20,40,20,0.9\n"
    labels = read_text(folder.parent / "run", table, "detections.csv")
    assert boxes_of(labels, Frame(str(folder / "img0.png"))) == [("cat", 10, 20, 40, 20)]
    assert next(labels.instances()).identity == 3
