import pytest

from automed.errors import AutomedError
from automed.recipe.layering import parse_assignments
from automed.recipe.loading import default_recipe, load_experiment

LABELS = {"1.0": "sick", "-1": False, "": "0"}


@pytest.mark.parametrize(
    "assignments",
    [
        ['data.labels={ "1.0" = "sick", -1 = false, "" = 0 }', 'data.where={ "a.b" = ["PA"] }'],
        ["data.labels.1.0=sick", "data.labels.-1=false", 'data.labels.""=0', "data.where.a.b=PA"],
        ['data.labels."1.0"=sick', 'data.labels={-1=false, ""="0"}', "data.where.'a.b'=['PA']"],
    ],
)
def test_labels_and_columns_with_dots_can_be_set(assignments):
    data = default_recipe(parse_assignments(assignments)).data
    assert (data.labels, data.where) == (LABELS, {"a.b": ("PA",)})


def test_labels_with_dots_survive_a_recipe_and_its_copy(tmp_path):
    file = tmp_path / "recipe.toml"
    file.write_text('[data]\nlabels = { "1.0" = "sick", "-1" = false, "" = "0" }')
    file.write_text(load_experiment(file).toml())
    assert load_experiment(file).recipe.data.labels == LABELS


def test_a_label_is_renamed_or_dropped_and_nothing_else():
    with pytest.raises(AutomedError, match='needs a name in quotes for "a"'):
        default_recipe({"data.labels.a": True})
