"""What `kverify doctor` prints."""

import contextlib

from app.backends.capabilities import capabilities, described
from app.sandbox.children import SandboxError
from app.schemas.catalogue import LanguageDetail
from app.schemas.kernel import Kernel
from app.schemas.request import VerifyRequest
from app.settings import Settings
from app.worker.main import verify
from app.worker.resources import Resources
from kverify.results import Status

_UNBUNDLED = {
    "cpp": "void kernel(float *x, float *bias, float *y) { for (int i = 0; i < 15; i++) y[i] = x[i] + bias[i % 5]; }",
    "python": "def kernel(x, bias, out):\n    out[...] = x + bias\n",
    "torch": "def kernel(x, bias):\n    return x + bias\n",
}


def doctor(settings: Settings) -> tuple[str, bool]:
    """The text, and whether all that is installed works. A right kernel is launched in each language to see."""
    found = capabilities(settings)
    sandbox: str = settings.sandbox
    try:
        with contextlib.closing(Resources(settings)) as resources:
            sandbox += f", with {resources.jail.confinement}" if resources.jail.confinement else ""
            problems = [problem for each in found.languages for problem in _tried(each, resources)]
    except SandboxError as error:
        problems = [str(error)]
    outcome = [f"Problem: {each}" for each in problems] or ["A right kernel passed on each of these devices."]
    return "\n".join([described(found), f"Sandbox {sandbox}", *outcome]), not problems


def _tried(language: LanguageDetail, resources: Resources) -> list[str]:
    source = _UNBUNDLED.get(language.name, "")
    kernel = Kernel(language=language.name, source=source, bundled=not source)
    requests = [VerifyRequest(op="bias_add", shape=[3, 5], kernel=kernel, device=each) for each in language.devices]
    verdicts = {each.device: verify(each, resources)[0] for each in requests}
    return [
        f"{language.name} on {device}: {each.summary}"
        for device, each in verdicts.items()
        if each.status is not Status.PASSED
    ]
