"""The held-out loss of the models that the study trained, on the probes' axis of training."""

from probesweep.report.figures.layers import in_time
from probesweep.report.figures.models import model_styles
from probesweep.report.figures.panel import INTERVAL, over_runs
from probesweep.report.figures.sheet import Sheet
from probesweep.report.figures.view import View, mean_over_runs
from probesweep.report.figures.x_axes import draw_time_axis

PREDICTED = {
    "masked_token": "masked token",
    "next_token": "next token",
    "teacher": "teacher's prediction",
    "next_sentence": "next sentence",
    "sentence_order": "sentence order",
}
CAPTION = (
    "Cross-entropy on paragraphs that no step trained on, with a panel for each thing that is predicted. Models can be "
    "compared only if they share a tokenizer and a text, and even then their objectives give them different contexts. "
    "Guessing costs 0.69 nats on a pair of sentences."
)


def held_out_loss(view: View) -> Sheet:
    sheet = Sheet(view, "Held-out loss over training", CAPTION, section="Training")
    table = view.results.held_out_loss.rename(columns={"loss_low": "low", "loss_high": "high"})
    timelines = view.shared_timelines(view.over_training(list(view.timelines)))
    for predicted, title in PREDICTED.items():
        rows = view.pooled(table[table["predicted"] == predicted])
        rows = mean_over_runs(rows[rows["model"].isin(timelines)], "loss")
        if rows.empty:
            continue
        y_label = view.label("held_out_loss", "held-out loss (nats)")
        panel = sheet.add_panel([view.label(predicted, title)], "held_out_loss", y_label, predicted=predicted)
        draw_time_axis(panel, timelines.values())
        for model, style in model_styles(sheet, list(rows["model"].unique())).items():
            curve = in_time(rows[rows["model"] == model], timelines[model])
            panel.line(curve["time"], curve, style, over_runs(view, model) or INTERVAL, model=model)
    return sheet
