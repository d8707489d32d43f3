"""End a script's training after a few optimizer steps, and let all that follows it run."""

import ast
import builtins
import importlib.util
import sys
from typing import Any, Callable, Iterator

import mendgym_rewriting


class _Loops(ast.NodeTransformer):
    def visit_For(self, node: Any) -> Any:
        self.generic_visit(node)
        node.iter = mendgym_rewriting.through("_mendgym_cut", node.iter)
        return node

    def visit_While(self, node: Any) -> Any:
        """As `for _ in cut(forever): if not test: ...; break`, so that it ends as any other loop does."""
        self.generic_visit(node)
        if node.orelse:
            return node
        leave = ast.copy_location(ast.If(ast.UnaryOp(ast.Not(), node.test), [ast.Break()], []), node.test)
        loop: Any = ast.parse("for _mendgym_turn in _mendgym_cut(_mendgym_forever()): pass").body[0]
        for part in ast.walk(loop):
            ast.copy_location(part, node.test)
        loop.body = [leave, *node.body]
        return ast.copy_location(loop, node)


class _Cut:
    def __init__(self, most: int, note_length: Callable[[int], object]) -> None:
        self.most, self.note_length, self.steps = most, note_length, 0

    def count(self, *ignored: Any) -> None:
        self.steps += 1

    def loop(self, items: Any) -> Iterator[Any]:
        """Only a loop that trains is cut. One over a range still gets its last turn, in which scripts often save."""
        before, inner = self.steps, getattr(items, "iterable", items) if _is_progress_bar(items) else items
        for item in items:
            yield item
            if self.steps >= self.most and self.steps > before:
                self.note_length(_length(inner))
                if isinstance(inner, range) and item != inner[-1]:
                    yield inner[-1]
                return

    def stop_trainers(self) -> None:
        """The schedule stays that of the whole run, and the last step is evaluated and saved if any would be."""
        flow = importlib.import_module("transformers.trainer_callback").DefaultFlowCallback
        plain = flow.on_step_end

        def on_step_end(callback: Any, args: Any, state: Any, control: Any, **others: Any) -> Any:
            plain(callback, args, state, control, **others)
            if self.steps >= self.most and not control.should_training_stop:
                self.note_length(state.max_steps)
                evaluates = getattr(args, "eval_strategy", None) or getattr(args, "evaluation_strategy", None)
                control.should_training_stop = True
                control.should_evaluate |= evaluates == "steps"
                control.should_save |= args.save_strategy == "steps"
            return control

        flow.on_step_end = on_step_end


def _is_progress_bar(items: Any) -> bool:
    return type(items).__module__.startswith("tqdm")


def _length(items: Any) -> int:
    try:
        return len(items)
    except TypeError:
        return 0


def install(steps: int, note_length: Callable[[int], object]) -> None:
    """`note_length` is told how long each loop that is cut would have been."""
    import mendgym_thinning
    import torch
    from torch.optim.optimizer import register_optimizer_step_post_hook

    cut = _Cut(steps, note_length)
    register_optimizer_step_post_hook(cut.count)
    vars(builtins).update(_mendgym_cut=cut.loop, _mendgym_forever=lambda: iter(int, 1))
    mendgym_rewriting.TRANSFORMERS.append(lambda tree, path: _Loops().visit(tree))
    if "transformers" in sys.modules or importlib.util.find_spec("transformers"):
        cut.stop_trainers()
        mendgym_thinning.install(lambda: cut.steps)
    torch.set_num_threads(mendgym_thinning.THREADS)
