"""The plot of speed against accuracy in the README."""

from pathlib import Path

from matplotlib.figure import Figure


def plot_speed_against_accuracy(points: dict[str, tuple[float, float]], file: Path) -> None:
    """Write the plot to `file`. `points` maps a name to its characters a second and its word F1."""
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, (speed, score) in points.items():
        is_corpusflow = name.startswith("corpusflow")
        if name == "corpusflow ja-fast, annotate":
            continue  # It would overlap the point of the same model's command.
        colour, label = ("#c2410c", name.split(",")[0]) if is_corpusflow else ("#475569", name)
        axes.scatter(speed / 1e6, score, color=colour, s=70 if is_corpusflow else 35, zorder=2)
        axes.annotate(
            label, (speed / 1e6, score), (0, 8), textcoords="offset points", ha="center", color=colour
        )
    axes.set(
        xscale="log", xlabel="million characters a second on one core", ylabel="word F1, UD Japanese-GSD test"
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(0.12)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file, dpi=130)
