# shellcheck shell=bash
# Sourced by the scripts beside it. `prepare_python [EXTRA...]` sets $python to an interpreter that can run goldenkit.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

give_up() {
    echo "error: $*" >&2
    exit 2
}

# Prints the extra that suits the NVIDIA driver, or nothing where there is no GPU.
cuda_extra() {
    local major oldest
    major=$(nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p' | head -n 1) || true
    [ "${major:-0}" -ge 12 ] || return 0
    # CUDA 13 compiles for nothing older than sm_75, though its driver still runs such GPUs.
    oldest=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null |
        sed -n 's/^\([0-9][0-9]*\)\.\([0-9]\)$/\1\2/p' | sort -n | head -n 1) || true
    if [ "$major" -ge 13 ] && [ "${oldest:-75}" -ge 75 ]; then
        echo cuda13
    else
        echo cuda12
    fi
}

create_venv() {
    local candidate
    for candidate in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$candidate" -m venv "$root/.venv" >&2 ||
                give_up "cannot create $root/.venv. On Debian and Ubuntu, install python3-venv."
            return
        fi
    done
    give_up "goldenkit needs Python 3.11 or later on PATH."
}

install_extras() {
    local stamp="$root/.venv/.installed" version extra missing=0
    # The path is in the stamp because a copied .venv would still import the old checkout.
    version="$(cksum <"$root/pyproject.toml") $root"
    for extra in base "$@"; do
        grep -qxF "$extra $version" "$stamp" 2>/dev/null || missing=1
    done
    [ "$missing" = 1 ] || [ ! -x "$python" ] || return 0

    echo "Setting up $root/.venv ..." >&2
    "$python" -m pip --version >/dev/null 2>&1 || create_venv
    (cd "$root" && IFS=, && "$python" -m pip install --quiet --disable-pip-version-check --editable ".${1:+[$*]}" >&2) ||
        give_up "pip could not install goldenkit's dependencies. Offline, set GOLDENKIT_PYTHON to a Python that has them."
    for extra in base "$@"; do
        echo "$extra $version" >>"$stamp"
    done
}

prepare_python() {
    if [ -n "${GOLDENKIT_PYTHON:-}" ]; then
        python=$GOLDENKIT_PYTHON
        export PYTHONPATH="$root${PYTHONPATH:+:$PYTHONPATH}"
        return
    fi
    python="$root/.venv/bin/python"
    # Two first uses at once must not install over each other.
    (
        if command -v flock >/dev/null; then flock 9; fi
        install_extras "$@"
    ) 9<"$root/pyproject.toml" || exit 2
}
