from tosaspv.support import cache_entries
from tosaspv.support.cache_entries import read_entry, write_entry


def test_a_folder_stops_growing_and_keeps_the_newest(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_entries, "MOST_ENTRIES", 200)
    for number in range(1000):
        write_entry(tmp_path / str(number), b"%d" % number)
    assert 200 <= len(list(tmp_path.iterdir())) < 500
    assert (read_entry(tmp_path / "0"), read_entry(tmp_path / "999")) == (b"", b"999")


def test_an_entry_in_use_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(cache_entries, "MOST_ENTRIES", 200)
    write_entry(tmp_path / "tuned", b"decision")
    for number in range(600):
        write_entry(tmp_path / str(number), b"%d" % number)
        assert read_entry(tmp_path / "tuned") == b"decision"
