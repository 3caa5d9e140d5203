"""Generation of the Python script that reproduces the playground's model."""

from collections.abc import Mapping

from visualize.widget.settings import DATASETS, OPTIMIZERS, SAMPLE_COUNT, USER_DATA, Settings
lazy from visualize.widget.experiment import Experiment, Phase

_MODIFIED_NOTE = (
    "# The weights were also modified outside the playground. This program omits that change."
)


def write_script(experiment: Experiment) -> str:
    """Return a script with one `fit` call for each phase of `experiment` since its last reset."""
    settings = experiment.settings
    network = f'nn.MLP(2, {experiment.layer_sizes}, "{settings.activation}", seed={settings.seed})'
    lines = [_MODIFIED_NOTE] if experiment.is_modified() else []
    if settings.data == USER_DATA:
        lines += [
            "import nn",
            "from visualize.widget import prepare_data",
            "",
            "# X and y are the arguments of playground(X, y).",
            "standardize, training, validation = prepare_data(X, y)",
            f"model = nn.Sequential(standardize, *{network})",
        ]
    else:
        generator, row_count = DATASETS[settings.data], experiment.dataset.training_row_count
        noise = generator.noise if settings.noise is None else settings.noise
        arguments = _format_keywords({"noise": noise, **generator.options})
        lines += [
            "import nn",
            "",
            f"X, y = nn.datasets.{generator.function.__name__}({SAMPLE_COUNT}, {arguments})",
            f"training, validation = (X[:{row_count}], y[:{row_count}]), "
            f"(X[{row_count}:], y[{row_count}:])",
            f"model = {network}",
        ]
    previous = None
    for phase in experiment.list_phases():
        lines += ["", *_write_optimizer(phase, previous)]
        lines += _write_fit(phase.settings, phase.epochs, experiment.loss.__name__)
        previous = phase
    return "\n".join(lines)


def _write_optimizer(phase: Phase, previous: Phase | None) -> list[str]:
    settings = phase.settings
    if previous is not None and previous.optimizer_id == phase.optimizer_id:
        return [
            f"optimizer.{name} = {getattr(settings, name)}"
            for name in ("lr", "weight_decay")
            if getattr(settings, name) != getattr(previous.settings, name)
        ]
    optimizer_class, options = OPTIMIZERS[settings.optimizer]
    options = {"lr": settings.lr, **options}
    options |= {"weight_decay": settings.weight_decay} if settings.weight_decay else {}
    keywords = _format_keywords(options)
    return [f"optimizer = nn.{optimizer_class.__name__}(model.parameters(), {keywords})"]


def _write_fit(settings: Settings, epochs: int, loss_name: str) -> list[str]:
    # Compiled code rounds differently, and a high learning rate amplifies the difference.
    return [
        "history = nn.fit(",
        "    model, *training, validation=validation,",
        f"    loss=nn.{loss_name}, optimizer=optimizer,",
        f"    epochs={epochs}, batch_size={settings.batch_size}, seed={settings.seed}, "
        "compile=False,",
        ")",
    ]


def _format_keywords(options: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items())
