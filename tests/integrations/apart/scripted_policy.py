"""A model that fixes the example task "median" in any harness with a `bash` tool. Its state is in its prompt."""

import json

LOOK = "cat stats.py; seq 1000"
FIX = "sed -i 's|return ordered.middle.|return (ordered[middle] + ordered[~middle]) / 2|' stats.py; echo $((6*7))-fixed"
TEMPLATE = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}{% for call in m.tool_calls or [] %}"
    "<tool_call><function={{ call.function.name }}>{% for name, value in call.function.arguments.items() %}"
    "<parameter={{ name }}>{{ value }}</parameter>{% endfor %}</function></tool_call>{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def next_command(prompt):
    """Or None, once the work is done."""
    if "42-fixed" in prompt:
        return None
    return FIX if "Small statistics" in prompt or "Carry on." in prompt else LOOK


def in_xml(command):
    """Spelled as TEMPLATE spells it."""
    if command is None:
        return "Done.<|im_end|>"
    return f"<tool_call><function=bash><parameter=command>{command}</parameter></function></tool_call><|im_end|>"


def in_json(command):
    """Spelled otherwise, so that a prompt which is rendered afresh does not extend it."""
    if command is None:
        return "Done.<|im_end|>"
    call = json.dumps({"name": "bash", "arguments": {"command": command}})
    return f"Let me see. \n<tool_call>{call}</tool_call><|im_end|>"


def logprob_of(token):
    return -(token + 1) / 256
