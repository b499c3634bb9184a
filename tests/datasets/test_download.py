import hashlib
import io
import tarfile

import pytest

from harness.datasets.download import Download, fetch, unpack
from harness.errors import HarnessError

CONTENT = b"some text\n" * 1000
DIGEST = hashlib.sha256(CONTENT).hexdigest()


def test_a_file_is_downloaded_once_with_progress(web, tmp_path, capsys):
    download = Download(web.offer("a", CONTENT), "a.txt", DIGEST)
    for _ in range(2):
        assert fetch(download, tmp_path / "new").read_bytes() == CONTENT
    assert web.requests == 1
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "stop_after", "cause"),
    [(b"<html>log in</html>", None, "SHA-256"), (None, None, "404"), (CONTENT, 10, "Incomplete")],
    ids=["other content", "not found", "cut short"],
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(
    web, tmp_path, content, stop_after, cause
):
    url, web.stop_after = web.offer("a", content), stop_after
    with pytest.raises(HarnessError, match=cause) as error:
        fetch(Download(url, "a.txt", DIGEST), tmp_path)
    assert url in str(error.value)
    assert f"{tmp_path} as a.txt" in str(error.value)
    assert not list(tmp_path.iterdir())


def test_offline_the_message_gives_the_address_and_the_folder(web, tmp_path):
    url = web.offer("a", CONTENT)
    web.shutdown()
    web.server_close()
    with pytest.raises(HarnessError) as error:
        fetch(Download(url, "a.txt", DIGEST), tmp_path)
    assert str(error.value).startswith(f"cannot download {url} (Connection refused)")
    assert str(tmp_path) in str(error.value)


def test_a_damaged_copy_is_named_and_left_alone(web, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"mine")
    with pytest.raises(HarnessError, match=r"a\.txt is damaged"):
        fetch(Download(web.offer("a", CONTENT), "a.txt", DIGEST), tmp_path)
    assert (tmp_path / "a.txt").read_bytes() == b"mine"


def test_unpacking_writes_only_the_named_plain_files_into_the_folder(tmp_path):
    archive = tmp_path / "a.tgz"
    with tarfile.open(archive, "w:gz") as tar:
        link = tarfile.TarInfo("link.json")
        link.type, link.linkname = tarfile.SYMTYPE, "other.json"
        tar.addfile(link)
        for name in ("../up.json", "deep/er/down.json", "other.json"):
            member = tarfile.TarInfo(name)
            member.size = len(CONTENT)
            tar.addfile(member, io.BytesIO(CONTENT))
    with pytest.raises(HarnessError, match=r"does not hold link\.json"):
        unpack(archive, ["up.json", "down.json", "link.json"], tmp_path / "out")
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.json")}
    assert written == {"out/up.json", "out/down.json"}
    archive.write_bytes(archive.read_bytes()[:80])
    with pytest.raises(HarnessError, match="cannot unpack"):
        unpack(archive, ["other.json"], tmp_path / "out")
