"""Start a script through torch's own launcher: launch.py PROCESSES SCRIPT [ARGUMENT ...]"""

import socket
import subprocess
import sys

processes, script, *arguments = sys.argv[1:]
if script not in ("repro.py", "train.py"):  # naming them here also brings them into the probe
    sys.exit("Give repro.py or train.py.")

with socket.socket() as free:
    free.bind(("127.0.0.1", 0))
    port = free.getsockname()[1]
launcher = [sys.executable, "-m", "torch.distributed.launch", "--master_port={}".format(port)]
sys.exit(subprocess.call([*launcher, "--nproc_per_node=" + processes, script, *arguments]))
