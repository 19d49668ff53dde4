"""The labelling page's server, with no browser."""

import http.client
import json
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest

import chainsdask
from chainsdask.io.labelling.marks import Mark
from chainsdask.io.labelling.project import Project
from chainsdask.io.labelling.scheme import Scheme
from chainsdask.web import server
from chainsdask.web.labelling.learner import Learner
from chainsdask.web.labelling.page import LabelPage
from chainsdask.web.labelling.proposals import Prediction, proposals_for
from tests.support import save_image, write_numbered


@pytest.fixture
def project(tmp_path):
    save_image(tmp_path / "mice/labeled-data/day1/img1.png", np.zeros((60, 80), np.uint8))
    project = Project(tmp_path / "mice")
    project.set_scheme(Scheme(["nose"]))
    return project


def test_only_its_own_page_with_the_token_is_served_and_only_the_project(project, tmp_path):
    save_image(tmp_path / "private.png", np.zeros((9, 9), np.uint8))
    write_numbered(tmp_path / "private.mp4", 2)
    with server.serving(LabelPage(project), 0) as link:
        address = urlsplit(link)
        token = address.query.removeprefix("token=")

        def status(path, body=None, cookie=token, **headers):
            connection = http.client.HTTPConnection(address.netloc)
            headers["Cookie"] = f"chainsdask-token={cookie}"
            connection.request("POST" if body else "GET", address.path + path, body and json.dumps(body), headers)
            return connection.getresponse().status

        listening = [one.laddr for one in psutil.Process().net_connections() if one.status == "LISTEN"]
        assert [one.ip for one in listening if one.port == address.port] == ["127.0.0.1"]
        edit = {"frame": "day1/img1.png", "changes": [{"before": None, "after": {"name": "nose", "x": 1, "y": 2}}]}
        for path, body in [("", None), ("static/label/main.js", None), ("api/edit", edit)]:
            assert status(path, body, cookie="wrong") == 403
            assert status(f"{path}?token={token}", body, Host="rebound.example") == 403
            assert status(f"{path}?token={token}", body, Origin="http://127.0.0.1:1") == 403
            assert project.contents().frames == {"day1/img1.png": []}
            assert status(path, body, Host="localhost:9000", Origin="http://localhost:9000") == 200
        assert status("picture/labelled_frame?frame=day1/img1.png") == 200
        assert status("picture/labelled_frame?frame=../../private.png") == 400
        assert status(f"picture/video_frame?video={tmp_path}/private.mp4&number=0") == 400
        assert status("static/../guard.py") == 403
        assert status("api/edit", edit | {"changes": "none"}) == 400
        with pytest.raises(chainsdask.UsageError, match="choose another"):
            chainsdask.label(project.root, port=address.port)


def test_the_command_sets_up_a_project_or_says_what_it_lacks(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(server, "wait_until_stopped", lambda: None)
    with pytest.raises(chainsdask.UsageError, match="put your videos in"):
        chainsdask.label(tmp_path)
    write_numbered(tmp_path / "day1.mp4", 2)
    with pytest.raises(chainsdask.UsageError, match="from 1 to"):
        chainsdask.label(tmp_path, parts="nose", individuals="0")
    chainsdask.label(tmp_path, parts="nose, tail", individuals=2, no_browser=True)
    assert Project(tmp_path).contents().scheme == Scheme(["nose", "tail"], ["individual1", "individual2"])
    assert "token=" in capsys.readouterr().out


def test_the_command_to_detect_names_a_video_that_is_a_link(project, tmp_path, monkeypatch):
    (project.root / "videos").mkdir()
    write_numbered(project.root / "videos/day1.mp4", 2)
    (project.root / "day2.mp4").symlink_to(write_numbered(tmp_path / "archived.mp4", 2))
    monkeypatch.chdir(project.root)
    command = LabelPage(project)._command_to_detect(Scheme(["nose"]))
    assert command == "chainsdask detect model videos day2.mp4 --out run"


def test_poses_go_to_the_individuals_that_are_begun_near_them():
    scheme = Scheme(["nose", "tail"], ["ada", "bo", "cy"])
    prediction = Prediction([[Mark("nose", "", x, 0), Mark("tail", "", x, 9)] for x in (10, 50)], 0.5)
    marks = [Mark("nose", "ada"), Mark("tail", "ada"), Mark("nose", "cy", 12, 1)]
    expected = {Mark("tail", "cy", 10, 9), Mark("nose", "bo", 50, 0), Mark("tail", "bo", 50, 9)}
    assert set(proposals_for(prediction, marks, scheme)) == expected


def test_a_box_is_not_proposed_again_where_one_is_labelled():
    boxes = [Mark("pup", "", x, 0, 20, 20) for x in (0, 50)]
    prediction = Prediction([[box] for box in boxes], 0.5)
    assert proposals_for(prediction, [Mark("pup", "", 2, 2, 20, 20)], Scheme(classes=["pup"])) == boxes[1:]


def test_it_trains_from_ten_frames_on_and_does_not_repeat_a_failure(tmp_path):
    started = []

    class Failing:
        is_running = False
        fault = "no frame can be read"

        def __init__(self, project, out, options):
            self.out = out
            started.append(finished)

        def progress(self):
            return None

    learner = Learner(tmp_path, Failing)
    for finished in [*range(17), 16, 16, 100, 105, 110, 110]:
        learner.step(finished, Scheme(["nose"]))
    assert started == [10, 15, 100, 110]
    assert learner.state().fault == "no frame can be read"
