import pytest

from oombench.catalogue.loading import load_case
from oombench.errors import UserError
from oombench.options import RunOptions
from oombench.planning.matrices import parse_matrix
from oombench.planning.plan import plan_cells

CASE = """model: Qwen/Qwen2.5-0.5B
card: t4
data: {tokens: 8}
stacks: {reported: {date: 2024-01-01, expect: oom}, base: {date: 2025-01-01, expect: fits}}
variants: {short: {set: {data.tokens: 4}}}
"""
MATRIX = "matrix: {stack: base, packages: {trl: [0.22.2, 0.21.0]}}"


@pytest.fixture
def plan(tmp_path):
    def cells(*axes, variants=(), files=(("a", MATRIX),), **options):
        for name, more in files:
            (tmp_path / f"{name}.yaml").write_text(CASE + more)
        cases = [load_case(tmp_path / f"{name}.yaml") for name, _ in files]
        return plan_cells(cases, RunOptions(**options), variants, parse_matrix(axes) if axes else None)

    return cells


def labels(cells):
    return [cell.label for cell in cells]


def test_a_case_runs_its_matrix_beside_its_stacks_and_expects_nothing_of_it(plan):
    assert [(cell.label, cell.in_matrix, cell.expect) for cell in plan()] == [
        ("a on reported", False, "oom"),
        ("a on base", False, "fits"),
        ("a on base + trl==0.21.0", True, None),
        ("a on base + trl==0.22.2", True, None),
        ("a/short on reported", False, None),
    ]


def test_choosing_a_stack_or_an_overlay_leaves_the_matrix_out(plan):
    assert labels(plan(stacks=("base",))) == ["a on base"]
    assert not any(cell.in_matrix for cell in plan(overlays=("trl==0.23.0",)))


def test_the_stack_named_matrix_selects_the_cases_that_have_one(plan):
    cells = plan(stacks=("matrix",), files=[("a", MATRIX), ("b", "")])
    assert labels(cells) == ["a on base + trl==0.21.0", "a on base + trl==0.22.2"]
    with pytest.raises(UserError, match="b has no stack 'matrix'"):
        plan(stacks=("matrix",), files=[("b", "")])


def test_the_command_line_replaces_the_matrix(plan):
    cells = plan("peft=0.5.0,0.6.0")
    assert labels(cells) == ["a on base + peft==0.5.0", "a on base + peft==0.6.0"]
    assert all(cell.in_matrix for cell in cells)
    cells = plan("peft=0.5.0", variants=["short"], stacks=("reported",), overlays=("trl==0.7.1",))
    assert labels(cells) == ["a/short on reported + trl==0.7.1 + peft==0.5.0"]


def test_dates_and_stacks_exclude_each_other(plan):
    assert labels(plan("date=2024-06-01,2024-03-01")) == ["a on 2024-03-01", "a on 2024-06-01"]
    with pytest.raises(UserError, match="Leave out --stack"):
        plan("date=2024-06-01", stacks=("base",))
