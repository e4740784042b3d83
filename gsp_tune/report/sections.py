"""The report's sections: each question's answer, with the tables and plots that support it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gsp_tune.report import text_tables
from gsp_tune.report.comparison import Comparison
from gsp_tune.report.figures import Picture
from gsp_tune.report.formats import TextTable
from gsp_tune.report.members import members_table
from gsp_tune.report.questions import cell_answers, reasons, sweep_answers
from gsp_tune.report.questions.answer import Answer
from gsp_tune.report.questions.parts import parts_table
from gsp_tune.report.results import CellResult, Results
from gsp_tune.report.rounds import rounds_table

PICTURES = {
    "quality": ["shots", "rounds"],
    "reasons": ["map"],
    "sparsity": ["lambda", "front"],
    "prompt": ["prompt", "selected"],
    "search": ["effects", "loss"],
}
"""By topic, the plots that belong to it."""
FURTHER_QUESTIONS = {
    "prompt": "What did the winner's prompt learn?",
    "search": "How did the search and the training go?",
}
"""The last sections, which have only tables and plots."""


@dataclass(frozen=True)
class Section:
    """A heading of the report, and all that stands under it."""

    answer: Answer
    tables: list[TextTable]
    pictures: list[Picture]

    @property
    def text(self) -> str:
        """All of its words."""
        texts = [self.answer.question, *self.answer.brief, *self.answer.details]
        for table in self.tables:
            texts += [table.title, *table.headers, *(text for row in table.rows for text in row)]
        return "\n".join([*texts, *(picture.caption for picture in self.pictures)])


def cell_sections(results: Results, cell: CellResult, pictures: Sequence[Picture]) -> list[Section]:
    """The sections about one cell."""
    tables = {"sparsity": [cell.path.table() if cell.path.points[1:] else None]}
    answers = cell_answers(cell)
    if winner := cell.winner:
        members, confusion, rounds = cell.choice.members, cell.confusion, results.rounds
        topics = list(answers.items())
        topics.insert(list(answers).index("classes") + 1, ("reasons", reasons.of_cell(cell)))
        answers = dict(topics)
        if 0 < (winner.outcome.sparsity or 0) < 1 and (why := reasons.why_no_columns(cell)):
            answers["prompt"] = Answer(FURTHER_QUESTIONS["prompt"], [], [why])
        tables |= {
            "model": [members_table(members) if members else None],
            "quality": [
                text_tables.models_table(cell),
                rounds_table(rounds, "Round by round") if rounds[1:] else None,
            ],
            "reasons": [reasons.classes_table(cell.portrait, cell.task) if cell.portrait else None],
            "classes": [
                confusion.table(cell.task) if confusion else None,
                text_tables.classes_table(cell),
            ],
            "parts": [parts_table(cell), text_tables.controls_table(cell)],
            "prompt": [text_tables.features_table(results, cell)],
        }
    return _sections(answers, tables, pictures)


def overview_sections(results: Results, pictures: Sequence[Picture]) -> list[Section]:
    """The sections that compare a sweep's several cells."""
    comparison = Comparison([results])
    tables: dict[str, list[TextTable | None]] = {
        "model": [text_tables.winners_table(results)],
        "quality": [
            text_tables.cells_table(results),
            comparison.accuracy_table() if comparison.grid else None,
            *text_tables.datasets_tables(results),
        ],
        "parts": [text_tables.benefits_table(results)],
    }
    return _sections(sweep_answers(results), tables, pictures)


def _sections(
    answers: Mapping[str, Answer],
    tables: Mapping[str, Sequence[TextTable | None]],
    pictures: Sequence[Picture],
) -> list[Section]:
    further = {
        topic: Answer(question, [])
        for topic, question in FURTHER_QUESTIONS.items()
        if topic not in answers
    }
    by_name, sections = {picture.name: picture for picture in pictures}, []
    for topic, answer in {**answers, **further}.items():
        its_tables = [table for table in tables.get(topic, ()) if table]
        its_pictures = [by_name[name] for name in PICTURES.get(topic, ()) if name in by_name]
        if answer.brief or answer.details or its_tables or its_pictures:
            sections.append(Section(answer, its_tables, its_pictures))
    return sections
