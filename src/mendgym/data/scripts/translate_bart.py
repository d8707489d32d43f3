"""Translation with BART and label smoothing."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BartConfig,
    BartForConditionalGeneration,
    DataCollatorForSeq2Seq,
    PreTrainedTokenizerFast,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    set_seed,
)

set_seed(14)
WORDS = "hello how are you i am fine thanks please help sure done".split()
vocab = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[EOS]", *WORDS])}
backend = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tok = PreTrainedTokenizerFast(
    tokenizer_object=backend,
    pad_token="[PAD]",
    unk_token="[UNK]",
    eos_token="[EOS]",
    model_input_names=["input_ids", "attention_mask"],
)


def sentence(i, length):
    return " ".join(WORDS[(i * 5 + j * 7) % len(WORDS)] for j in range(length))


bitext = Dataset.from_dict(
    {
        "source": [sentence(i, 3 + i % 6) for i in range(12)],
        "target": [sentence(i + 1, 3 + i % 5) for i in range(12)],
    }
)
bitext = bitext.map(
    lambda pair: tok(
        pair["source"], text_target=pair["target"], truncation=True, max_length=6
    ),
    batched=True,
    remove_columns=["source", "target"],
)
config = BartConfig(
    vocab_size=len(vocab),
    d_model=16,
    encoder_layers=1,
    decoder_layers=1,
    encoder_attention_heads=2,
    decoder_attention_heads=2,
    encoder_ffn_dim=32,
    decoder_ffn_dim=32,
    max_position_embeddings=32,
    pad_token_id=0,
)
translator = BartForConditionalGeneration(config)
collator = DataCollatorForSeq2Seq(tok, model=translator, padding="longest")
args = Seq2SeqTrainingArguments(
    output_dir="mt",
    max_steps=3,
    per_device_train_batch_size=4,
    learning_rate=4e-3,
    label_smoothing_factor=0.1,
    lr_scheduler_type="inverse_sqrt",
    warmup_steps=1,
    save_strategy="no",
    report_to="none",
)
trainer = Seq2SeqTrainer(
    model=translator, args=args, train_dataset=bitext, data_collator=collator
)
trainer.train()
