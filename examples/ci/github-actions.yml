# Save as .github/workflows/kernels.yml. With no KVERIFY_SERVER variable, the kernels run on the runner itself.
name: kernels
on: [push, pull_request]

jobs:
  verify:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    env:
      KVERIFY_SERVER: ${{ vars.KVERIFY_SERVER }}
      KVERIFY_TOKEN: ${{ secrets.KVERIFY_TOKEN }}
      # What pip installs: a wheel, or a git+https URL of this project.
      KVERIFY_PACKAGE: ${{ vars.KVERIFY_PACKAGE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$KVERIFY_PACKAGE"
      # The Markdown summary goes to the run's page by itself.
      - run: kverify run kernels/suite.yaml --shard ${{ matrix.shard }}/2 --junit reports/junit.xml --json reports/run.json
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: kverify-${{ matrix.shard }}
          path: reports/
