"""Two everyday tasks on a real language model."""

import numpy as np
import pytest
from playwright.sync_api import expect

import tensorboard_plugin_tensorview as tv
from tests.browser.picture import Picture
from tests.support.server import serve

MODEL = "distilbert/distilgpt2"
SENTENCE = "The cat sat on the mat because it was tired"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    ids = tokenizer(SENTENCE, return_tensors="pt").input_ids
    tokens = [tokenizer.decode(each) for each in ids[0]]
    with torch.no_grad():
        model = AutoModel.from_pretrained(MODEL, attn_implementation="eager")
        outputs = model(ids, output_attentions=True, output_hidden_states=True)
    attention, hidden = outputs.attentions[2][0], outputs.hidden_states[3]
    logdir = tmp_path_factory.mktemp("distilgpt2")
    with tv.Writer(logdir / "gpt") as writer:
        labels = {"query": tokens, "key": tokens}
        writer.add("attention", attention, step=0, axes=["head", "query", "key"], labels=labels)
        writer.add("hidden", hidden, step=0, axes=["batch", "token", "channel"], labels={"token": tokens})
    with serve(logdir) as server:
        yield server, attention.numpy(), hidden.numpy()


def test_read_attention_by_token_across_all_heads(recorded, shared_tab, open_tab):
    server, attention, _ = recorded
    picture = Picture(shared_tab)
    tab = open_tab(server)
    tab.choose("attention")
    tab.role("combobox", "Role of head").select_option("facet")
    tokens = SENTENCE.replace(" ", " ␣").split()
    picture.expect_texts(*tokens, *(f"head {head}" for head in range(12)), "query", "key")

    _, head = min((-y, x, head) for head in range(12) for x, y in picture.points_of(f"head {head}"))[::2]
    point = picture.cell_at("␣it", "␣cat")
    picture.hover(point)
    expect(picture.tooltip.get_by_role("definition")).to_have_text([str(head), "7 ␣it", "1 ␣cat"])
    assert np.float32(picture.tooltip.locator("strong").text_content()) == attention[head, 7, 1]

    picture.click(point)
    expect(tab.role("textbox", "Index of head")).to_have_value(str(head))
    expect(tab.role("textbox", "Slice")).to_have_value(f"[{head}, :, :]")


def test_find_the_outlier_channel(recorded, shared_tab, open_tab):
    server, _, hidden = recorded
    largest = np.abs(hidden).max(axis=(0, 1))
    picture = Picture(shared_tab)
    tab = open_tab(server)
    tab.choose("hidden")
    tab.role("combobox", "Reduction").select_option("absmax")
    expect(tab.role("img", "Lines")).to_be_visible()

    pixels = picture.pixels().astype(int)
    ys, xs = np.nonzero(pixels[..., 2] - pixels[..., 0] > 60)
    picture.click((xs[ys.argmin()], ys.min() + 2))
    expect(tab.role("textbox", "Go to index")).to_have_value(f"[0, 0, {largest.argmax()}]")
    expect(tab.role("status", "Value of the cell")).to_have_text(str(largest.max()))
    places = tab.role("region", "Cell").get_by_role("definition")
    expect(places).to_have_text(["reduced", "reduced", str(largest.argmax())])
