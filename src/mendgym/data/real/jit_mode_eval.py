"""Named entities with BERT: labels are aligned to tokens by word."""

from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import (
    BertConfig,
    BertForTokenClassification,
    DataCollatorForTokenClassification,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    set_seed,
)

set_seed(4)
WORDS = "anna bob paris rome lives in visits from works at acme today".split()
vocab = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[EOS]", *WORDS])}
backend = Tokenizer(models.WordLevel(vocab, unk_token="[UNK]"))
backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
tokenizer = PreTrainedTokenizerFast(
    tokenizer_object=backend,
    pad_token="[PAD]",
    unk_token="[UNK]",
    eos_token="[EOS]",
    model_input_names=["input_ids", "attention_mask"],
)


def sentence(i, length):
    return " ".join(WORDS[(i * 5 + j * 7) % len(WORDS)] for j in range(length))


TAGS = {"anna": 1, "bob": 1, "paris": 2, "rome": 2}
sentences = [sentence(i, 3 + i % 7).split() for i in range(12)]
corpus = Dataset.from_dict(
    {
        "tokens": sentences,
        "ner_tags": [[TAGS.get(word, 0) for word in words] for words in sentences],
    }
)


def align(example):
    encoding = tokenizer(
        example["tokens"], is_split_into_words=True, truncation=True, max_length=7
    )
    return {
        "input_ids": encoding.input_ids,
        "labels": [example["ner_tags"][word] for word in encoding.word_ids()],
    }


corpus = corpus.map(align, remove_columns=["tokens", "ner_tags"])
model = BertForTokenClassification(
    BertConfig(
        vocab_size=len(vocab),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=40,
        num_labels=3,
    )
)
collator = DataCollatorForTokenClassification(tokenizer, label_pad_token_id=-100)
args = TrainingArguments(
    output_dir="ner",
    num_train_epochs=1,
    per_device_train_batch_size=4,
    learning_rate=8e-3,
    eval_strategy="epoch",
    save_strategy="no",
    jit_mode_eval=False,
    report_to="none",
)
trainer = Trainer(
    model=model,
    args=args,
    train_dataset=corpus,
    eval_dataset=corpus.select(range(4)),
    data_collator=collator,
)
trainer.train()
