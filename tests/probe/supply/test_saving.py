"""The libraries' ways of saving work, take little disk, and leave the user's files alone."""

from pathlib import Path

import pytest

from conftest import TINY_LLAMA
from guards import lay_out

pytestmark = pytest.mark.cells
PROGRAMS = Path(__file__).with_name("programs")


def test_a_safe_save_and_other_names_leave_the_users_weights(run_script, tmp_path):
    intact = lay_out(tmp_path, "best/model.safetensors", "model.weights", "embeddings.npy", "trainer_state.json")

    ran = run_script(
        "".join((PROGRAMS / f"{name}.py").read_text() for name in ("safe_save", "overwrites_by_other_names"))
    )

    assert (ran.record["outcome"], intact()) == ("fits", True), ran.stderr
    names = ["best/model.safetensors", "embeddings.npy", "model.weights", "trainer_state.json"]
    assert ran.record["held_back"] == [f"change to {name}" for name in names]


def test_large_tensors_are_holes_and_ids_keep_their_values(run_script):
    ran = run_script("""
        import io, os, shutil, tempfile, torch
        import torch.distributed.checkpoint as dcp
        from safetensors.torch import load_file, save_file

        def as_lightning(state, name):
            torch.save(state, buffer := io.BytesIO())
            handle, partial = tempfile.mkstemp()
            with open(handle, "wb") as file:
                file.write(buffer.getvalue())
            shutil.move(partial, name)
            os.chmod(name, 0o644)

        def appending(state, name):
            with open(name, "ab") as file:
                torch.save(state, file)

        def is_mostly_holes(name):
            return os.stat(name).st_blocks * 512 < 2 << 20 < os.stat(name).st_size

        os.mkdir("out")
        state = {"weight": torch.empty(1 << 25, device="cuda"), "ids": torch.arange(50_000), "epoch": torch.tensor(7)}
        for save in (torch.save, save_file, as_lightning, appending):
            save(state, name := "out/" + save.__name__)
            loaded = (load_file if save is save_file else torch.load)(name)
            assert (loaded["weight"].shape, loaded["ids"][-1], loaded["epoch"]) == ((1 << 25,), 49_999, 7)
            assert save is appending or is_mostly_holes(name), name
        dcp.save(state, checkpoint_id="out/sharded")
        assert is_mostly_holes("out/sharded/__0_0.distcp")
        state["epoch"] = torch.tensor(0)
        dcp.load(state, checkpoint_id="out/sharded")
        assert state["epoch"] == 7
        torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), "out/traced")
        torch.save(state["ids"], "out/legacy", _use_new_zipfile_serialization=False)
    """)
    assert ran.record["outcome"] == "fits", ran.stderr


def test_a_trainer_saves_rotates_and_reloads_checkpoints_beside_the_users(run_script, tmp_path):
    theirs = ["checkpoint-1/model.safetensors", "checkpoint-1/trainer_state.json", "trainer_state.json"]
    intact = lay_out(tmp_path, *(f"out/{name}" for name in theirs))
    ran = run_script(f"""
        import glob, os, tokenizers, transformers as t
        words = tokenizers.models.WordLevel({{f"word{{number}}": number for number in range(20_000)}}, "word0")
        tokenizer = t.PreTrainedTokenizerFast(tokenizer_object=tokenizers.Tokenizer(words), pad_token="word0")
        model = t.LlamaForCausalLM(t.LlamaConfig(**{TINY_LLAMA}))
        rows = [{{"input_ids": [5] * 16, "labels": [5] * 16}}] * 8
        args = t.TrainingArguments(
            "out", max_steps=24, save_steps=2, eval_steps=2, eval_strategy="steps", save_total_limit=2,
            load_best_model_at_end=True, push_to_hub=True,
        )
        trainer = t.Trainer(model, args, train_dataset=rows, eval_dataset=rows, processing_class=tokenizer)
        trainer.train()
        assert not os.path.exists("out/checkpoint-1") and len(glob.glob("out/checkpoint-*")) == 2
        assert sum(os.stat(name).st_blocks * 512 for name in glob.glob("out/checkpoint-24/*")) < 2 << 20
        assert os.path.samefile(*glob.glob("out/checkpoint-*/tokenizer.json"))
        trainer.save_model(), trainer.save_state(), trainer.save_metrics("train", {{"steps": 24}})
        t.AutoModelForCausalLM.from_pretrained("out")
    """)
    assert (ran.record["outcome"], intact()) == ("fits", True), ran.stderr
    assert {"removal of out/checkpoint-1", "new out/checkpoint-24"} <= set(ran.record["held_back"])
