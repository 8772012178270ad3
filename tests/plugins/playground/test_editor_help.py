import pytest

from tests.plugins.playground.test_editing import job_with_sample


@pytest.mark.slow
def test_the_script_api_and_the_messages_keys_are_completed_and_explained(project, visit):
    job_with_sample(project, "")
    user = visit()
    keys, offered = user.page.keyboard, ".cm-tooltip-autocomplete li"

    def accept(typed, wanted):
        keys.type(typed)
        user.sees(f"{offered}[aria-selected]", wanted)
        user.page.wait_for_timeout(100)  # The editor takes no key for a list that is under 75 ms old.
        keys.press("Tab")
        user.sees_no(offered)

    user.editor("script").click()
    accept("for zone in input.Js", "Json")
    accept('["zo', "zones")
    keys.press("End")
    keys.type(":\napp.WritePo")
    user.sees(".cm-completionInfo", "quality: int = Quality.Good")
    accept("", "WritePoint")
    keys.type("(")
    user.sees(".of-call", "WritePoint(name: str | JValue")
    accept("zone.Poi", "Pointer")
    accept(', zone["k', "kw1.5")
    accept('"], Quality.Unc', "Uncertain")
    accept(", enti", "entity=")
    keys.type("'north'")
    user.sees(".grid tr", "north/zones/1")
    user.sees(".grid", "Uncertain")

    keys.press("End")
    keys.type("\n# app.")
    user.page.locator(".script-pane .cm-line").get_by_text("Json", exact=True).hover()
    user.sees(".cm-tooltip-hover", "The root token")
    user.sees_no(offered)

    user.tab("Help")
    user.page.get_by_label("Search the script API").fill("timer")
    user.sees_no(".api-entry", "WriteRow")
    user.sees(".api-entry", "app.SetTimer(name")
