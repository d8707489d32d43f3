#!/bin/sh
# The frameworks whose pins conflict with those of .venv each get an environment of their own, for the tests.
# With the argument "long", it installs instead those that only `make test-long` needs.
set -eu
cd "$(dirname "$0")/.."
uv="$PWD/.venv/bin/uv --quiet"
apart=.venv/apart
mkdir -p $apart
grep -v -e '^transformers=' -e '^tokenizers=' constraints.txt >$apart/constraints.txt

create() {
    $uv venv --clear --no-python-downloads --python "$2" "$apart/$1"
}
add() {
    name=$1
    shift
    $uv pip install --python "$apart/$name" --constraint $apart/constraints.txt "$@"
}

for versions in "${PYENV_ROOT:-$HOME/.pyenv}"/versions/*/bin; do PATH=$PATH:$versions; done

if [ "${1:-}" = long ]; then
    for_gym='>=3.13.14'
    if ! $uv python find --no-project "$for_gym" >/dev/null 2>&1 && command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$PWD/$apart/python-3.13" --channel conda-forge "python$for_gym,<3.14"
        for_gym=$apart/python-3.13/bin/python
    fi
    if create nemo-gym "$for_gym"; then
        add nemo-gym --editable . nemo-gym pytest
    else
        echo "NeMo Gym needs Python 3.13.14, or micromamba to fetch it, so its agent server will not be tested." >&2
    fi
    exit
fi

create openenv .venv/bin/python
add openenv --editable ".[serve,envs]"

create mini-swe-agent .venv/bin/python
add mini-swe-agent --editable . mini-swe-agent pytest

# PEFT imports it wherever it is installed, so it has a folder that one test adds to the path.
$uv pip install --python .venv/bin/python --constraint constraints.txt --no-deps --target $apart/4-bit bitsandbytes

if .venv/bin/python -c 'import sys; sys.exit(sys.version_info >= (3, 13))'; then
    create verl .venv/bin/python
    # Hard links to the torch that .venv has, and to its CUDA libraries, which together take several GB.
    find .venv/lib/*/site-packages -mindepth 1 -maxdepth 1 \
        \( -name '*torch*' -o -name 'nvidia*' -o -name 'cuda*' -o -name 'triton*' \) \
        -exec cp -Rpl {} $apart/verl/lib/*/site-packages \;
    # Its trainer imports TransferQueue, and its agent loops the next three, which come with an inference engine.
    # A checkout of slime is tested in this environment too, and imports pylatexenc.
    add verl --editable . verl pytest TransferQueue cachetools fastapi uvicorn pylatexenc
    # Compile what it imports once, and not in each test's process.
    PYTHONDONTWRITEBYTECODE='' $apart/verl/bin/python -c 'import verl.experimental.agent_loop'
fi

for_harbor='>=3.12'
if ! $uv python find --no-project "$for_harbor" >/dev/null 2>&1 && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes --prefix "$PWD/$apart/python" --channel conda-forge python=3.12
    for_harbor=$apart/python/bin/python
fi
if create harbor "$for_harbor"; then
    add harbor --editable . harbor pytest
else
    echo "Harbor needs Python 3.12, or micromamba to fetch it, so its loader will not be tested." >&2
fi
