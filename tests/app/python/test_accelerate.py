import copy

import diffusers
import pytest
import torch
from reference.adapters import draw_lora, linear_layers_of
from reference.diffusers_run import run_diffusers
from reference.pictures import draw_picture
from reference.single_files import renamed
from support.program import relative_error

SETTINGS = {"prompt": "a fox", "width": 96, "height": 64, "frames": 9, "steps": 3, "seed": 1}
SETTINGS |= {"guidance": 3.0}
EXACT = {"speed": "exact", "precision": "fp32"}


def add_loras(pipeline, model):
    for seed in (0, 1):
        lora = renamed(draw_lora(linear_layers_of(model), seed), (), "transformer.")
        pipeline.load_lora_weights(copy.deepcopy(lora), adapter_name=f"a{seed}")
    pipeline.set_adapters(["a0", "a1"], [0.8, -0.5])


@pytest.mark.parametrize("family", ["wan-14b", "wan-i2v", "wan-a14b-i2v", "wan-5b"])
def test_a_pipeline_gives_its_own_latents(sparsp, family, models, device, tmp_path):
    model, settings = models[family], dict(SETTINGS)
    if family != "wan-14b":
        settings["image"] = tmp_path / "a.png"
        draw_picture(96, 64).save(settings["image"])

    def run(has_loras, ranks):
        def prepare(pipeline):
            if has_loras:
                add_loras(pipeline, model)
            if ranks:
                assert sparsp.accelerate(pipeline, device=device, ranks=ranks, **EXACT) is pipeline
                assert not list(pipeline.transformer.parameters())

        return run_diffusers(model, settings, prepare=prepare).latents

    plain, adapted = run(False, 0), run(True, 0)
    assert relative_error(adapted, plain) > 0.01
    for ranks in (1, 3):
        assert relative_error(run(False, ranks), plain) < 1e-3
        assert relative_error(run(True, ranks), adapted) < 1e-3


@pytest.fixture(scope="module")
def transformer(models):
    folder = models["wan-14b"] / "transformer"
    return diffusers.WanTransformer3DModel.from_pretrained(folder, dtype=torch.float32).eval()


def open_pass(sparsp, transformer, **options):
    weights = transformer.state_dict()
    return sparsp.TransformerPass(weights, config=transformer.config, **{"device": "cpu"} | options)


def draw_inputs(transformer, batch=2, tokens=7, size=(3, 8, 12)):
    torch.manual_seed(tokens)
    text = torch.randn(batch, tokens, transformer.config.text_dim)
    return torch.randn(batch, 16, *size), torch.linspace(900, 300, batch), text


@torch.no_grad()
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_a_pass_takes_any_batch_text_and_size_in_turn(sparsp, transformer, device, ranks):
    ours = open_pass(sparsp, transformer, device=device, ranks=ranks, **EXACT)
    pair = [one[[0, 0]] for one in draw_inputs(transformer)[:2]] + [draw_inputs(transformer)[2]]
    calls = [pair, [one[:1] for one in pair], [one[1:] for one in pair], [one[:1] for one in pair]]
    calls += [draw_inputs(transformer, 3, 600), draw_inputs(transformer, 1, 1, (1, 2, 2)), pair]
    for inputs in calls:
        actual = ours(*(one.to(device) for one in inputs)).cpu()
        assert relative_error(actual.numpy(), transformer(*inputs).sample.numpy()) < 1e-4
    ours.unload()
    assert torch.equal(ours(*(one.to(device) for one in pair)).cpu(), actual)


@torch.no_grad()
def test_each_frame_may_have_its_timestep(sparsp, transformer):
    latents, _, text = draw_inputs(transformer)
    timesteps = torch.tensor([[0, 500, 700.0], [900, 100, 900]])
    expected = transformer(latents, timesteps.repeat_interleave(24, dim=1), text).sample
    actual = open_pass(sparsp, transformer, ranks=3, **EXACT)(latents, timesteps, text)
    assert relative_error(actual.numpy(), expected.numpy()) < 1e-4


def test_weights_on_the_host_are_not_copied(sparsp, transformer):
    own = copy.deepcopy(transformer)
    ours, inputs = open_pass(sparsp, own), draw_inputs(own)
    own.proj_out.weight.data.zero_()
    own.proj_out.bias.data.zero_()
    assert not ours(*inputs).any()


@pytest.mark.parametrize(
    ("index", "change", "kind", "words"),
    [
        (0, lambda x: x.double(), TypeError, "latents.*float64"),
        (0, lambda x: x.numpy(), TypeError, "latents.*ndarray"),
        (0, lambda x: x[0], ValueError, "latents.*five"),
        (0, lambda x: x[:, :5], ValueError, "latents.*16"),
        (0, lambda x: x[..., :5], ValueError, "5 columns"),
        (0, lambda x: x[:, :, :0], ValueError, "frames"),
        (0, lambda x: x.requires_grad_(), ValueError, "latents.*gradient"),
        (1, lambda x: x.repeat(2), ValueError, "timesteps"),
        (1, lambda x: x / 0, ValueError, "timestep is inf"),
        (2, lambda x: x[:1], ValueError, "text has the shape"),
        (2, lambda x: x.to("meta"), ValueError, "text.*meta"),
    ],
)
def test_a_wrong_tensor_is_named(sparsp, transformer, index, change, kind, words):
    ours, inputs = open_pass(sparsp, transformer), list(draw_inputs(transformer))
    with pytest.raises(kind, match=words):
        ours(*inputs[:index], change(inputs[index].clone()), *inputs[index + 1 :])
    assert ours(*inputs).isfinite().all()


def test_wrong_weights_and_options_are_named(sparsp, transformer, models):
    for options, words in (({"seed": 1}, "seed"), ({"speed": "warp"}, "warp")):
        with pytest.raises(ValueError, match=words):
            open_pass(sparsp, transformer, **options)
    weights = transformer.state_dict()
    with pytest.raises(ValueError, match="blocks.99"):
        open_pass(sparsp, transformer, loras=[(draw_lora({"blocks.99.attn1.to_q": (8, 8)}, 0), 1)])
    del weights["blocks.0.attn1.to_q.bias"]
    with pytest.raises(ValueError, match="to_q.bias"):
        sparsp.TransformerPass(weights, config=transformer.config)
    with pytest.raises(TypeError, match="CogVideoX"):
        sparsp.accelerate(diffusers.DiffusionPipeline.from_pretrained(models["cogvideox-2b"]))
