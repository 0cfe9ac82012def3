"""Which twin model is meant, which models it contains, and which the data cannot identify."""

from dataclasses import dataclass, replace

import numpy as np

from ordreg.errors import DataError, OrdregError, check_choice, check_flag, listing
from ordreg.latent.twins.components import Components, direct_components
from ordreg.latent.twins.families import N_TWINS
from ordreg.latent.twins.paths import BySex, Moderated
from ordreg.latent.twins.pathways import CommonPathway, IndependentPathways
from ordreg.latent.twins.relationships import free_relationships
from ordreg.latent.twins.sample import ZYGOSITIES, TwinSample

MODELS = ("ACE", "ADE", "AE", "CE", "E", "ACTE", "ADTE", "ATE")
# Each contains those before it.
STRUCTURES = ("common", "independent", "correlated")
LIMITATIONS = (None, "scalar", "quantitative", "qualitative")


@dataclass(frozen=True)
class TwinSpecification:
    """A model of a sample.

    Attributes:
        letters: The components; empty where each kind of relative has free covariances.
        moderated: The components that a moderator acts on.
        sets: Who has thresholds and means of their own; see `locations.SETS`.
        saturated: With free covariances, whether even the twins' order matters to them.
    """

    letters: str
    bounded: bool = False
    structure: str = "correlated"
    sex_limitation: str | None = None
    moderated: str = ""
    sets: str = "model"
    saturated: bool = False

    @classmethod
    def of(
        cls,
        model: str,
        bounded: bool,
        structure: str = "correlated",
        sex_limitation: str | None = None,
        is_moderated: bool = False,
    ) -> "TwinSpecification":
        """From the user's options."""
        letters = model.upper() if isinstance(model, str) else model
        if isinstance(letters, str) and {"C", "D"} <= set(letters) <= set("ACDTE"):
            raise OrdregError(
                f"The {letters} model is not identified: twins and siblings reared together cannot "
                f"tell C from D. Choose from {listing(MODELS)}."
            )
        check_choice("model", letters, MODELS)
        check_flag("bounded", bounded)
        check_choice("structure", structure, STRUCTURES)
        if sex_limitation is not None:
            check_choice("sex_limitation", sex_limitation, LIMITATIONS[1:])
        return cls(
            letters, bool(bounded), structure, sex_limitation, letters if is_moderated else ""
        )

    @property
    def has_paths(self) -> bool:
        """Whether the components are made of paths, and so are never negative."""
        return self.structure != "correlated" or bool(self.sex_limitation or self.moderated)

    @property
    def variant(self) -> str:
        """What sets it apart from the plain model with its letters."""
        words = []
        if self.structure != "correlated":
            words.append(f"{self.structure} pathway")
        if self.sex_limitation:
            words.append(f"{self.sex_limitation} sex limitation")
        if self.moderated:
            words.append("moderated")
        return ", ".join([*words, "bounded"] if self.bounded else words)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, (f"{self.letters} twin model", self.variant)))

    def with_letters(self, letters: str) -> "TwinSpecification":
        """The same kind of model. Without A, there is no genetic correlation to free."""
        moderated = letters if self.moderated else ""
        limitation = self.sex_limitation
        if limitation == "qualitative" and "A" not in letters:
            limitation = "quantitative"
        return replace(self, letters=letters, moderated=moderated, sex_limitation=limitation)

    def full(self) -> "TwinSpecification":
        """The plain, unbounded model that this one's components are among."""
        letters = "ADE" if "D" in self.letters else "ACE"
        return TwinSpecification(letters[:2] + "TE" if "T" in self.letters else letters)

    def contains(self, other: "TwinSpecification") -> bool:
        """Whether another is a special case of it, bounds apart."""
        return (
            set(other.letters) <= set(self.letters)
            and set(other.moderated) <= set(self.moderated)
            and STRUCTURES.index(other.structure) <= STRUCTURES.index(self.structure)
            and LIMITATIONS.index(other.sex_limitation) <= LIMITATIONS.index(self.sex_limitation)
        )

    def components(self, sample: TwinSample) -> Components:
        families, letters = sample.families, self.letters
        ordinal = tuple(size > 0 for size in families.sizes)
        if not letters:
            by_person = self.saturated or len(sample.groups) > 2
            return free_relationships(families, by_person=by_person, symmetric=not self.saturated)
        if self.sex_limitation:
            return BySex(letters, ordinal, self.sex_limitation, self.bounded)
        if self.moderated:
            return Moderated(letters, ordinal, self.moderated, families.sizes[0] == 2)
        if self.structure == "common":
            return CommonPathway(letters, ordinal)
        if self.structure == "independent":
            return IndependentPathways(letters, ordinal)
        return direct_components(letters, ordinal, self.bounded)

    def check(self, sample: TwinSample) -> None:
        """Refuse a model that these families cannot identify."""
        n_traits = len(sample.traits)
        if "T" in self.letters and not has_sibling_pairs(sample):
            raise DataError(
                f"The {self.letters} model is not identified: only siblings who are not twins can "
                "tell a twin environment from C. Mark them with sibling=, or in a wide file give "
                "their suffixes after the twins'."
            )
        if self.structure != "correlated" and n_traits < 3:
            raise DataError(
                f"The {self.structure} pathway model is not identified: a factor needs three "
                f"traits, and the formula has {n_traits}. Use structure='correlated'."
            )
        if (self.sex_limitation or self.moderated) and n_traits > 1:
            option = "sex_limitation=" if self.sex_limitation else "moderator="
            raise OrdregError(f"{option} takes one trait. Fit each of the {n_traits} by itself.")
        if self.sex_limitation:
            self._check_sexes(sample)

    def _check_sexes(self, sample: TwinSample) -> None:
        model = f"The {self.sex_limitation} sex-limitation model"
        if self.moderated:
            raise OrdregError(
                "sex_limitation= cannot be combined with moderator=. Fit the moderator in each "
                "sex's pairs, or keep only sex=, which gives each sex its own thresholds or mean."
            )
        if not sample.sexes:
            raise OrdregError("sex_limitation= needs sex=, the column of each twin's sex.")
        if self.sex_limitation == "scalar" and sample.traits[0].levels:
            raise DataError(
                f"{model} is not identified: a liability has a variance of one in both sexes. "
                "Leave sex_limitation= out, or use 'quantitative'."
            )
        for sex, name in enumerate(sample.sexes):
            for dz, zygosity in enumerate(ZYGOSITIES):
                if self.sex_limitation != "scalar" and not has_pairs(sample, dz, (sex, sex)):
                    raise DataError(
                        f"{model} is not identified: there are no {zygosity} pairs in which both "
                        f"twins are {name!r}. Leave sex_limitation= out."
                    )
        if self.sex_limitation == "qualitative" and "A" not in self.letters:
            raise OrdregError(
                f"{model} frees a genetic correlation, and {self.letters} has no A. Use "
                "sex_limitation='quantitative'."
            )
        if self.sex_limitation == "qualitative" and not has_pairs(sample, 1, (0, 1)):
            raise DataError(
                f"{model} is not identified: there are no opposite-sex pairs. Use "
                "sex_limitation='quantitative'."
            )


def has_pairs(sample: TwinSample, dz: int, sexes: tuple[int, int]) -> bool:
    families = sample.families
    alike = (families.dz == dz) & (families.sex[:, :N_TWINS] == sexes).all(axis=1)
    return bool(families.present[alike, :N_TWINS].all(axis=1).any())


def has_sibling_pairs(sample: TwinSample) -> bool:
    present = sample.families.present
    return bool(np.any(present[:, N_TWINS:].any(axis=1) & (present.sum(axis=1) > 1)))
