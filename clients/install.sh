# shellcheck shell=bash
# Installs packages into ignored folders, unless they are there already. Maven, Go and Cargo fetch their own.

install_python() {
  cmp -s python/requirements.txt .venv/requirements.txt && return
  python3 -m venv --clear .venv &&
    .venv/bin/pip install -q --disable-pip-version-check -r python/requirements.txt &&
    cp python/requirements.txt .venv/
}

install_node() {
  [ node/node_modules -nt node/package-lock.json ] || npm --prefix node ci --silent
}
