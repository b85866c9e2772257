# Sourced by the other scripts: makes virtual environments under .venvs/, from the pins in constraints.txt.

checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)

say() { echo "kverify: $*" >&2; }
die() { say "$@"; exit 2; }

find_python() {
  local candidates=(python3 python3.14 python3.13 python3.12 python3.11) each found
  [ -z "${KVERIFY_PYTHON:-}" ] || candidates=("$KVERIFY_PYTHON")
  for each in "${candidates[@]}"; do
    if "$each" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))' 2>/dev/null; then
      echo "$each"
      return
    fi
  done
  found=$("${candidates[0]}" --version 2>&1) || found="not found"
  die "needs Python 3.11 to 3.14, and ${candidates[0]} is $found. Install one, or name one in KVERIFY_PYTHON"
}

make_venv() {
  local python
  python=$(find_python) || exit
  "$python" -I -c 'import ensurepip, venv' 2>/dev/null ||
    die "$python can't make a virtual environment: apt install python3-venv"
  "$python" -I -m venv --clear "$1"
}

check_extras() {
  local known each
  known=$(sed -n '/^\[project.optional-dependencies/,/^\[/s/^\([a-z0-9]*\) = .*/\1/p' "$checkout/pyproject.toml" | xargs)
  for each in ${1//,/ }; do
    [[ " $known " == *" $each "* ]] || die "expected extras among ${known// /, }, got $each"
  done
}

# environment NAME EXTRAS: sets $venv to an environment that has the checkout, editable, with these extras.
environment() {
  venv=$checkout/.venvs/$1
  local extras=$2 stamp=$venv/installed purpose pins lock
  check_extras "$extras"
  purpose="$checkout [$extras] ${KVERIFY_PYTHON:-}"
  pins=$(cat "$checkout/constraints.txt" "$checkout/pyproject.toml" | sha256sum)

  mkdir -p "$checkout/.venvs" 2>/dev/null && [ -w "$checkout/.venvs" ] || die "can't write in $checkout/.venvs"
  exec {lock}>"$venv.lock"
  flock --nonblock "$lock" || { say "waiting for another install into $venv"; flock "$lock"; }
  # The stamp is written last, so an install that was cut short starts over.
  if [ "$(head -n 1 "$stamp" 2>/dev/null)" != "$purpose" ] || ! "$venv/bin/python" -I -c '' 2>/dev/null; then
    rm -f "$stamp"
    make_venv "$venv"
  fi
  if [ "$(tail -n 1 "$stamp" 2>/dev/null)" != "$pins" ]; then
    rm -f "$stamp"
    say "installing the pinned packages${extras:+, with $extras,} into $venv"
    cp "$checkout/constraints.txt" "$venv/"
    [[ $extras != *cuda12* ]] || sed -i '/^cuda-bindings==/d' "$venv/constraints.txt" # the pin is for CUDA 13
    # Isolated, or pip would take a package on the caller's PYTHONPATH as installed.
    (cd "$checkout" && "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check --no-compile \
      --constraint "$venv/constraints.txt" --editable ".${extras:+[$extras]}" >&2) ||
      die "the install failed; the next start tries again"
    # pip would do this on one core, and not for the checkout. Like pip, pass over files that don't compile.
    "$venv/bin/python" -I -W ignore -m compileall -qq -j 0 -x 'site-packages/.*/tests/' \
      "$venv/lib" "$checkout"/{app,kverify,ops} || true
    printf '%s\n' "$purpose" "$pins" >"$stamp"
  fi
  exec {lock}>&-
}
