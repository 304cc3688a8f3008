import os
import subprocess


def git(folder, *arguments):
    """Run git without the user's own configuration."""
    environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def repository(folder, remote=None, branch="main"):
    """A new repository. Its remote is only a name: nothing is ever fetched or pushed."""
    folder.mkdir(parents=True, exist_ok=True)
    git(folder, "init", f"--initial-branch={branch}")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder
