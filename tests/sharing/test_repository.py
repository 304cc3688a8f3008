import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.git import git, repository

from tilescope.sharing.repository import binder_link, link_to

OPENS = "?urlpath=lab%2Ftree%2Fview.ipynb"


@pytest.mark.parametrize(
    ("remote", "expected"),
    [
        ("https://github.com/ada/views.git", "gh/ada/views"),
        ("https://www.GitHub.com/ada/views/", "gh/ada/views"),
        ("git@github.com:ada/views.git", "gh/ada/views"),
        ("ssh://git@ssh.github.com:443/ada/views.git", "gh/ada/views"),
        ("https://oauth2:t0ken@gitlab.com/lab/tools/views.git", "gl/lab%2Ftools%2Fviews"),
        ("git@gitlab.com:lab/views.git", "gl/lab%2Fviews"),
        (
            "https://example.org:8443/views.git?token=t0ken",
            "git/https%3A%2F%2Fexample.org%3A8443%2Fviews.git",
        ),
    ],
)
def test_a_remote_becomes_its_binder_link(remote, expected):
    link = binder_link(remote, "main", "view.ipynb")
    assert (link.url, link.note) == (f"https://mybinder.org/v2/{expected}/main{OPENS}", None)


def test_the_web_address_of_an_unknown_ssh_host_is_said_to_be_assumed():
    link = binder_link("ssh://git@example.org:2222/ada/views.git", "main", "view.ipynb")
    assert link.url == f"https://mybinder.org/v2/git/https%3A%2F%2Fexample.org%2Fada%2Fviews.git/main{OPENS}"
    assert "only if https://example.org/ada/views.git" in link.note


@pytest.mark.parametrize(
    "remote",
    ["/srv/views.git", "../views", "file:///srv/a.b/views", "work:ada/views", "https://github.com/", ""],
)
def test_a_remote_that_binder_cannot_reach_gives_no_link(remote):
    link = binder_link(remote, "main", "view.ipynb")
    assert link.url is None and "public" in link.note


@settings(derandomize=True)
@given(st.text("ab1.:/@#?%", max_size=12), st.sampled_from(["github.com", "example.org", "intranet"]))
def test_a_password_changes_nothing_whatever_it_holds(password, host):
    with_it = binder_link(f"https://ada.b:{password}@{host}/ada/views", "main", "view.ipynb")
    assert with_it == binder_link(f"https://{host}/ada/views", "main", "view.ipynb")


def test_the_link_has_the_branch_the_subfolder_and_the_remote_that_is_pushed_to(tmp_path):
    repository(tmp_path, "https://github.com/upstream/views", branch="bug/12")
    git(tmp_path, "remote", "add", "fork", "git@github.com:ada/views.git")
    git(tmp_path, "config", "remote.pushDefault", "fork")
    (tmp_path / "a b").mkdir()

    assert link_to(tmp_path / "a b/view.ipynb").url == (
        "https://mybinder.org/v2/gh/ada/views/bug%2F12?urlpath=lab%2Ftree%2Fa%2520b%2Fview.ipynb"
    )


def test_without_a_repository_a_remote_or_a_branch_it_says_what_to_do(tmp_path):
    links = [link_to(tmp_path / "view.ipynb"), link_to(repository(tmp_path) / "view.ipynb")]
    git(tmp_path, "-c", "user.name=A", "-c", "user.email=a@example.org", "commit", "--allow-empty", "-m", "A")
    git(tmp_path, "switch", "--detach")
    links.append(link_to(tmp_path / "view.ipynb"))

    for link, advice in zip(links, ("git init", "git remote add origin", "git switch"), strict=True):
        assert link.url is None and advice in link.note
