import codecs
import os

import pytest

from pointsmith import JobError, PointsmithError
from pointsmith_plugins.playground.model.files import ChangedOnDisk, OpenFile, ProjectFolder
from pointsmith_plugins.playground.model.job import OpenJob


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "inside").mkdir()
    (tmp_path / "inside-not").mkdir()
    return ProjectFolder(tmp_path / "inside")


def edited(path, text="new"):
    file = OpenFile(path)
    file.text = text
    return file


@pytest.mark.parametrize("name", ["../inside-not/a.py", "linked/a.py", "linked/new/a.py", "link.py", "dangling.py"])
def test_nothing_is_written_if_one_file_is_outside(folder, name):
    outside = folder.path.with_name("inside-not")
    (outside / "a.py").write_text("old")
    (folder.path / "linked").symlink_to(outside)
    (folder.path / "link.py").symlink_to(outside / "a.py")
    (folder.path / "dangling.py").symlink_to(outside / "b.py")
    files = [edited(folder.path / "fine.py"), edited(folder.path / name)]
    with pytest.raises(PointsmithError, match="is outside"):
        folder.save(files, overwrite=files)
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"a.py": "old"}
    assert not (folder.path / "fine.py").exists()


def test_a_link_within_the_folder_stays_a_link(folder):
    (folder.path / "real.py").write_text("old")
    (folder.path / "link.py").symlink_to("real.py")
    folder.save([edited(folder.path / "link.py")])
    assert (folder.path / "link.py").is_symlink() and (folder.path / "real.py").read_text() == "new"


@pytest.mark.parametrize("change", ["rewritten", "deleted", "created"])
def test_a_file_changed_on_disk_is_overwritten_only_when_that_is_agreed(folder, change):
    path = folder.path / "a.py"
    if change != "created":
        path.write_text("one")
        os.utime(path, (1, 1))
    file = edited(path)
    if change == "deleted":
        path.unlink()
    else:
        path.write_text("two")  # With the same size and time as before.
        os.utime(path, (1, 1))
    with pytest.raises(ChangedOnDisk):
        folder.save([edited(folder.path / "other.py"), file])
    assert [each.read_text() for each in folder.path.iterdir()] == ([] if change == "deleted" else ["two"])
    folder.save([file], overwrite=[file])
    assert path.read_text() == "new" and not file.edited and not file.changed_on_disk


def test_saving_keeps_line_ends_byte_order_mark_and_permissions(folder):
    path = folder.path / "a.py"
    path.write_bytes(codecs.BOM_UTF8 + b"a\r\nb\r\n")
    path.chmod(0o600)
    file = OpenFile(path)
    assert (file.text, file.edited) == ("a\nb\n", False)
    file.text += "é\n"
    folder.save([file])
    assert path.read_bytes() == codecs.BOM_UTF8 + "a\r\nb\r\né\r\n".encode()
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("name", ["../out", "a/b", "", "lib", "taken"])
def test_a_new_job_needs_a_plain_free_name(folder, name):
    (folder.path / "user_scripts/taken").mkdir(parents=True)
    with pytest.raises(JobError):
        OpenJob.new(folder).renamed(folder, name)
