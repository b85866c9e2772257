"""Labels from the variables that CI systems set."""

import os

# GitHub, GitLab, Buildkite, CircleCI, Azure Pipelines, Bitbucket and Jenkins. A pull request's own branch comes first.
_VARIABLES = {
    "commit": (
        "GITHUB_SHA",
        "CI_COMMIT_SHA",
        "BUILDKITE_COMMIT",
        "CIRCLE_SHA1",
        "BUILD_SOURCEVERSION",
        "BITBUCKET_COMMIT",
        "GIT_COMMIT",
    ),
    "branch": (
        "GITHUB_HEAD_REF",
        "GITHUB_REF_NAME",
        "CI_COMMIT_REF_NAME",
        "BUILDKITE_BRANCH",
        "CIRCLE_BRANCH",
        "SYSTEM_PULLREQUEST_SOURCEBRANCH",
        "BUILD_SOURCEBRANCH",
        "BITBUCKET_BRANCH",
        "CHANGE_BRANCH",
        "BRANCH_NAME",
        "GIT_BRANCH",
    ),
}


def labels() -> dict[str, str]:
    found = {label: next(filter(None, map(os.environ.get, names)), "") for label, names in _VARIABLES.items()}
    return {label: value.removeprefix("refs/heads/") for label, value in found.items() if value}
