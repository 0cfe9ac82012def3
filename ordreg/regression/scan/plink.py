"""Genotypes in PLINK's binary files, as candidates. bed-reader reads them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.frames import Frame
from ordreg.data.labels import clean_label, number_in
from ordreg.data.missing import Missing
from ordreg.errors import DataError, OrdregError, listing
from ordreg.numerics.arrays import Ints
from ordreg.sampling.reading import read_groups

NO_CALL = -127  # bed-reader's code for a missing genotype
_SUFFIXES = (".bed", ".bim", ".fam")


def is_bed_file(candidates: Any, columns: Sequence[str]) -> bool:
    """Whether the candidates are a path, and not the name of a column."""
    if isinstance(candidates, str):
        return candidates not in columns and (
            candidates.endswith(_SUFFIXES) or os.path.isfile(f"{candidates}.bed")
        )
    return isinstance(candidates, os.PathLike)


def refuse_id(id: object) -> None:
    """For candidates that are no PLINK file."""
    if id is not None:
        raise OrdregError(
            "id= matches people to a PLINK file. Other candidates are matched by their index, if "
            "they and the data are pandas frames, and else by position."
        )


@dataclass(frozen=True, eq=False)
class Genotypes:
    """People by variants, as counts of each variant's first allele. Columns are read on demand."""

    file: Any  # bed-reader's
    variants: pd.DataFrame
    dtype = np.dtype(np.int8)

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Genotypes":
        """From the path of the .bed, .bim or .fam file, or the stem that they share."""
        try:
            from bed_reader import open_bed
        except ImportError as error:
            raise OrdregError(
                "PLINK files need bed-reader: pip install 'ordreg[genetics]'."
            ) from error
        given = Path(path).expanduser()
        bed = given.with_suffix(".bed") if given.suffix in _SUFFIXES else Path(f"{given}.bed")
        if absent := [one for one in map(bed.with_suffix, _SUFFIXES) if not one.exists()]:
            raise DataError(f"PLINK's files come in threes, and there is no {str(absent[0])!r}.")
        try:
            file = open_bed(bed, num_threads=1)  # the scan reads several blocks at a time
            about = {
                "chromosome": file.chromosome,
                "position": file.bp_position,
                "allele": file.allele_1,
                "other_allele": file.allele_2,
            }
            file.read(np.s_[:, :1], dtype="int8")  # which checks its size against the other two
        except (ValueError, IndexError) as error:
            raise DataError(f"Cannot read the PLINK files of {str(bed)!r}: {error}") from error
        names = file.sid.tolist()
        for i in np.flatnonzero(file.sid == "."):  # the file's mark for a variant without a name
            names[i] = f"{file.chromosome[i]}:{file.bp_position[i]}"
        return cls(file, pd.DataFrame(about, pd.Index(names, name="candidate")))

    @property
    def shape(self) -> tuple[int, int]:
        return self.file.iid_count, self.file.sid_count

    def __getitem__(self, index: tuple[slice, slice]) -> np.ndarray:
        return self.file.read(index, dtype="int8")

    def rows_of(self, frame: Frame, id: str | Sequence[str] | None) -> Ints:
        """Where each row of the data is in the file, or -1. `id` is IID's column, or FID's too."""
        names = [id] if isinstance(id, str) else list(id) if isinstance(id, Sequence) else []
        if len(names) not in (1, 2):
            raise DataError(
                "People are matched to a PLINK file by their ids. Pass id= the name of the column "
                "that holds the .fam file's individual ids, or a list of the family's and that."
            )
        in_file = [self.file.fid, self.file.iid][-len(names) :]
        pairs = [_alike(read_groups(frame, n), ids) for n, ids in zip(names, in_file, strict=True)]
        ours, theirs = (pd.MultiIndex.from_arrays(side) for side in zip(*pairs, strict=True))
        if not theirs.is_unique:
            remedy = (
                " Pass id= a list of two columns, the family's id first." if len(names) == 1 else ""
            )
            twice = listing(self.file.iid[theirs.duplicated()], 3)
            raise DataError(f"The .fam file has the ids {twice} more than once.{remedy}")
        rows = theirs.get_indexer(ours)
        if (rows < 0).all():
            raise DataError(
                f"No id in {names[-1]!r}, such as {listing(frame.series(names[-1]), 3)}, is among "
                f"those of the .fam file, such as {listing(self.file.iid, 3)}."
            )
        return rows


def _alike(column: Column, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column's ids and the file's, as text. In a column of numbers, 7 is the file's 007."""
    if all(isinstance(label, int) for label in column.labels):
        ids = np.array([str(int(text)) if text.isdecimal() else text for text in ids.tolist()])
    return np.array([*map(str, column.labels), ""])[column.values], ids


def refuse_phenotype_codes(column: Column, missing: Missing) -> None:
    """PLINK writes a missing phenotype as -9, or as 0 beside 1 for controls and 2 for cases."""
    if missing.all_real(column.name):
        return
    values = {number_in(label) for label in column.labelled().without_unused().labels}
    codes = values & {-9} if values - {-9} != {0, 1, 2} else values & {-9, 0}
    if column.name in missing.by_column:  # the user has looked at this column, and left 0 in it
        codes -= {0}
    if found := sorted(clean_label(code) for code in codes):  # type: ignore[type-var]
        raise DataError(
            f"{column.name!r} holds {listing(found)}, which PLINK uses for a missing phenotype. To "
            f"treat it so, pass:\n\n    {missing.call_with({column.name: found}, ())}\n\nIf all "
            "of its values are real, make the list empty."
        )
