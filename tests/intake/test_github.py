"""`import ADDRESS`, against a local server that answers as GitHub's API does."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from commands import oombench
from drafts import OOM, draft
from oombench.errors import UserError
from oombench.intake.github import fetch_issue

ADDRESS = "https://github.com/example/tuner/issues/7"
ISSUES = "/repos/example/tuner/issues"
ANSWERS = {
    f"{ISSUES}/7": {
        "html_url": ADDRESS,
        "title": "Qwen3-8B does not fit",
        "created_at": "2025-06-03T08:00:00Z",
        "user": {"login": "reporter"},
        "comments": 2,
        "body": "It runs out at once.\r\n",
    },
    f"{ISSUES}/7/comments?per_page=100": [
        {"user": {"login": "other"}, "body": "Same on my T4."},
        {"user": {"login": "reporter"}, "body": f"It is an L4.{OOM}"},
    ],
    f"{ISSUES}/comments/55": {"html_url": f"{ADDRESS}#issuecomment-55", "body": "Same on my T4."},
    f"{ISSUES}/8": ["no issue"],
}


@pytest.fixture
def tokens(monkeypatch):
    """Serves the answers, and gives each request's credentials."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["Authorization"])
            status = 200 if self.path in ANSWERS else int(self.path.rpartition("/")[2])
            self.send_response(status)
            self.send_header("Location", f"{ISSUES}/comments/55")
            self.end_headers()
            self.wfile.write(json.dumps(ANSWERS.get(self.path)).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("GITHUB_TOKEN", "made-up")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield seen
        server.shutdown()


def test_an_issue_is_read_with_its_authors_comments(tokens, tmp_path):
    case = json.loads(oombench("import", ADDRESS, "--offline", "--json", cwd=tmp_path).stdout)
    assert (case["source"], case["title"], case["model"]) == (ADDRESS, "Qwen3-8B does not fit", "Qwen/Qwen3-8B")
    assert (case["card"]["name"], case["stacks"]["reported"]["date"]) == ("l4", "2025-06-03")
    assert tokens == ["Bearer made-up"] * 2


def test_a_comments_address_gives_that_comment(tokens):
    assert draft(fetch_issue(f"{ADDRESS}#issuecomment-55")).card.name == "t4"


def test_a_redirect_is_followed_without_the_token(tokens):
    assert draft(fetch_issue(f"{ADDRESS}#issuecomment-301")).card.name == "t4"
    assert tokens == ["Bearer made-up", None]


@pytest.mark.parametrize(
    ("number", "advice"),
    [(404, "check the address"), (403, "set GITHUB_TOKEN"), (500, "try again"), (8, "not an issue")],
)
def test_a_refusal_gives_the_next_step(tokens, number, advice):
    with pytest.raises(UserError, match=advice):
        fetch_issue(ADDRESS.replace("/7", f"/{number}"))


@pytest.mark.parametrize("address", ["https://github.com/example/tuner", "https://github.com/example/../issues/7"])
def test_any_other_address_is_refused_before_a_request(tokens, address):
    with pytest.raises(UserError, match="copy its text"):
        fetch_issue(address)
    assert tokens == []
