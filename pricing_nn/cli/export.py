"""`pricing-nn export`."""

from argparse import Namespace

from pricing_nn.cli.imports import OwnParts
from pricing_nn.cli.paths import check_output
from pricing_nn.files import replacing
from pricing_nn.pricer.export import to_onnx


def run(options: Namespace) -> int:
    pricer = OwnParts.of(options).load(options.pricer)
    target = options.output or options.pricer.with_suffix(".onnx")
    check_output(target, [options.pricer])
    content, inputs, worst = to_onnx(pricer)
    with replacing(target) as file:
        file.write(content)
    shapes = ", ".join(f"{name} ({', '.join(['n', *map(str, shape)])})" for name, shape in inputs.items())
    print(f"Wrote {target}, within {worst:.1g} bp of the pricer.\nInputs, in float64: {shapes}")
    print("Outputs: price (n), which is NaN where in_domain (n) is false")
    print("The file's description has each input's unit, range and usual value.")
    return 0
