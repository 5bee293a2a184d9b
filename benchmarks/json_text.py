"""Reading and writing JSON, against the `jdata` package and numpy: `python -m benchmarks.json_text`."""

import json
import subprocess
import sys
from pathlib import Path

import jdata
import numpy as np

import tensorboard_plugin_tensorview as tv
from benchmarks.harness import MIB, report, scratch, seconds
from tensorboard_plugin_tensorview.core.tensor import ArrayTensor
from tensorboard_plugin_tensorview.interchange.export import export

_OPEN = "import tensorboard_plugin_tensorview as tv; tv.open(path).tensor('.', 'a.json')[0, 0]"
_LOAD = "import jdata; jdata.load(path)"


def _peak_mib(code: str, path: Path) -> float:
    script = f"from benchmarks.harness import peak_mib; path = {str(path)!r}; {code}; print(peak_mib())"
    return float(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)


def main() -> None:
    values = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    tensor = ArrayTensor(values)
    with scratch() as folder:
        path = folder / "a.json"
        ours = seconds(lambda: path.write_text(tv.dumps(values)), 1)
        report(
            "dumps of 4M float32, over json.dumps of a list",
            ours / seconds(lambda: json.dumps(values.tolist()), 1),
            "x",
        )
        report("the size of that file", path.stat().st_size / MIB, "MiB")
        ours = seconds(lambda: tv.open(path).tensor(".", "a.json")[0, 0], 3)
        report("opening it, over jdata.load", ours / seconds(lambda: jdata.load(str(path)), 3), "x")
        report("peak memory to open it", _peak_mib(_OPEN, path), "MiB")
        report("peak memory of jdata.load", _peak_mib(_LOAD, path), "MiB")
        ours = seconds(lambda: sum(map(len, export(tensor, tensor.select(), "csv").pieces)), 1)
        theirs = seconds(lambda: np.savetxt(folder / "a.csv", values, "%.9g", ","), 1)
        report("CSV export, over np.savetxt with nine digits", ours / theirs, "x")


if __name__ == "__main__":
    main()
