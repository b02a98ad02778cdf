from engine.text.sentences import split_answer


def claims(answer, **options):
    return [piece.claim for piece in split_answer(answer, **options) if piece.kind == "claim"]


def kinds(answer, **options):
    return [piece.kind for piece in split_answer(answer, **options)]
