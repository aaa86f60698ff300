from oombench.stacks.resolving import releases_downwards
from oombench.stacks.uv import Uv


def test_lists_usable_releases_newest_first(index):
    index.publish("models", "1.1.post1", "2024-03-02")
    index.publish("models", "1.10", "2024-04-01")
    index.publish("models", "1.2", "2024-03-10", yanked=True)
    index.publish("models", "1.3rc1", "2024-03-20")
    releases = list(releases_downwards(Uv(), "models", "3.11", at_most="1.10"))
    assert [release.version for release in releases] == ["1.10", "1.1.post1", "1.1", "1.0"]
    assert releases[0].time.isoformat() == "2024-04-01T12:00:00+00:00"


def test_an_unknown_package_has_none(index):
    assert list(releases_downwards(Uv(), "nowhere", "3.11")) == []
