"""Draws docs/accuracy.png: `python -m tests.timing.plot`."""

from pathlib import Path

from matplotlib.figure import Figure

from tests.timing import recorded

STYLES = {
    "development": ("development kernels", "^", "#bbbbbb"),
    "kernels": ("the 47 launches, as PTX", "o", "#0072b2"),
    "catalog": ("the catalog", "s", "#009e73"),
    "unseen": ("unseen kernels, as first predicted", "x", "#d55e00"),
}
SPAN = (3_500, 1_000_000)


def main():
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    cycles, errors = figure.subplots(1, 2)
    for name, (label, marker, colour) in STYLES.items():
        cases = recorded.cases(name)
        card = [case["cycles"] for case in cases]
        model = [case.get("predicted") or recorded.run(name, case).cycles for case in cases]
        style = {"marker": marker, "color": colour, "s": 16, "alpha": 0.8}
        cycles.scatter(card, model, label=label, **style)
        errors.scatter(card, [100 * (m / c - 1) for m, c in zip(model, card, strict=True)], **style)
    cycles.plot(SPAN, SPAN, color="black", linewidth=0.5)
    cycles.set(yscale="log", ylim=SPAN, ylabel="cycles in the model")
    cycles.legend(frameon=False)
    errors.axhspan(-5, 5, color="black", alpha=0.08, linewidth=0)
    errors.set(ylabel="error, % (the band is 5%)")
    for axes in (cycles, errors):
        axes.set(xscale="log", xlim=SPAN, xlabel="cycles on an H100")
    figure.savefig(Path(__file__).parents[2] / "docs" / "accuracy.png", dpi=110)


if __name__ == "__main__":
    main()
