"""Video, with exact frame numbers.

Headers miscount frames, seeks miss, and damage removes packets. So a video is indexed once: its packets are listed
(`packets`), and each is given its frame's number, from timestamps (`stamps`) or else by decoding (`counting`). A reader
(`cursor`, `decoding`) then knows a packet by its place in that list, wherever it starts.
"""

from chainsdask.io.video.indexing import index_video
from chainsdask.io.video.pictures import read_video
from chainsdask.io.video.writing import write_video

__all__ = ["index_video", "read_video", "write_video"]
