import pytest

from oombench.catalogue.loading import load_case
from oombench.errors import UserError
from oombench.planning.matrices import case_points, parse_matrix, points_of
from tiny_index import serving

CASE = """model: Qwen/Qwen2.5-0.5B
card: t4
data: {tokens: 8}
stacks: {reported: {date: 2024-01-01}, base: {date: 2025-01-01}}
"""


@pytest.fixture
def points(tmp_path):
    def of(matrix):
        (tmp_path / "case.yaml").write_text(f"{CASE}matrix: {matrix}\n")
        return case_points(load_case(tmp_path / "case.yaml"))

    return of


def test_crosses_packages_in_the_order_of_their_versions(points):
    assert points("{stack: base, packages: {transformers: [4.50, 4.9, 4.9.0], trl: [0.21.0, 0.22.2]}}") == [
        ("base", ("transformers==4.9", "trl==0.21.0")),
        ("base", ("transformers==4.9", "trl==0.22.2")),
        ("base", ("transformers==4.50", "trl==0.21.0")),
        ("base", ("transformers==4.50", "trl==0.22.2")),
    ]


def test_branches_and_checkouts_follow_releases(points, tmp_path):
    (tmp_path / "trl").mkdir()
    (tmp_path / "trl" / "setup.py").touch()
    assert points("{packages: {trl: ['git+https://forge.invalid/o/trl@main', ./trl, 0.21.0]}}") == [
        ("reported", ("trl==0.21.0",)),
        ("reported", ("trl @ git+https://forge.invalid/o/trl@main",)),
        ("reported", (str(tmp_path / "trl"),)),
    ]


def test_dates_replace_the_stack(points):
    assert points("{dates: [2024-06-01, 2024-01-01]}") == [("2024-01-01", ()), ("2024-06-01", ())]


def test_an_empty_matrix_adds_no_cell(points):
    assert points("{}") == []


def test_the_last_releases_come_from_the_index(points, tmp_path, monkeypatch):
    with serving(tmp_path, monkeypatch) as index:
        for version in ("1.8", "1.9", "1.10", "2.0rc1"):
            index.publish("adapters", version, "2024-01-01")
        assert [point.overlays for point in points("{packages: {adapters: last 2}}")] == [
            ("adapters==1.9",),
            ("adapters==1.10",),
        ]
        with pytest.raises(UserError, match="no release of adaptors"):
            points("{packages: {adaptors: last 2}}")


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ("{stack: bsae, packages: {trl: 0.21.0}}", "did you mean 'base'"),
        ("{pakages: {trl: 0.21.0}}", "did you mean 'packages'"),
        ("{packages: {trl: [newest]}}", "not a version"),
        ("{packages: {trl: last 0}}", "not a version"),
        ("{packages: {trl: []}}", "at least 1"),
        ("{packages: {'t r l': 0.21.0}}", "not a package's name"),
    ],
)
def test_mistakes_in_a_case_name_the_line(points, matrix, message):
    with pytest.raises(UserError, match=f"case.yaml:5:.*{message}"):
        points(matrix)


def test_the_command_line_gives_the_same_matrix(tmp_path):
    matrix = parse_matrix(["trl=0.22.2, 0.21.0", "TRL==0.23.0", "date=2024-01-01"])
    assert points_of(matrix, ["latest"], tmp_path) == [
        ("2024-01-01", (f"trl=={version}",)) for version in ("0.21.0", "0.22.2", "0.23.0")
    ]
    assert parse_matrix(["trl=last:3"]).packages == {"trl": ["last:3"]}


@pytest.mark.parametrize("axis", ["trl", "trl=", "=0.21.0", "trl=newest", "date=someday"])
def test_bad_axes_on_the_command_line(axis):
    with pytest.raises(UserError, match="--matrix"):
        parse_matrix([axis])
