# Add to .gitlab-ci.yml. Set three CI/CD variables: KVERIFY_SERVER, KVERIFY_TOKEN (masked), and KVERIFY_PACKAGE,
# which is what pip installs: a wheel, or a git+https URL of this project.
kernels:
  image: python:3.12
  parallel: 2
  interruptible: true
  script:
    - pip install "$KVERIFY_PACKAGE"
    - >-
      kverify run kernels/suite.yaml --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL"
      --junit junit.xml --baseline "branch=$CI_DEFAULT_BRANCH"
  artifacts:
    when: always
    reports:
      junit: junit.xml
