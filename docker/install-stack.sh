#!/bin/sh
# The Dockerfiles' first stage: installs one stack from its lock into /opt/stack.
set -eu
cd /torchrepro
mkdir -p /usr/local/share/ca-certificates
find docker/certificates -name '*.crt' -exec cp {} /usr/local/share/ca-certificates/ \;
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    ca-certificates python3-venv >/dev/null
cat /usr/local/share/ca-certificates/*.crt >>/etc/ssl/certs/ca-certificates.crt 2>/dev/null || true
export SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt

# torchrepro runs from its source: installing it would compile a GPU layer that images do not hold.
python3 -m venv /tools
python3 -c 'import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >/tmp/needs
/tools/bin/pip install --quiet --no-cache-dir --no-compile -r /tmp/needs
TORCHREPRO_CACHE=/store PYTHONPATH=src /tools/bin/python -m torchrepro.stacks.export "$1" /opt/stack
rm -r /store /tools
