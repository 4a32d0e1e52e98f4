from tests.api.calls import events, post, refusal


def test_a_change_is_checked_in_the_background_and_its_report_is_kept(calculator, client):
    path = f"/repositories/{post(client, '/repositories', path=str(calculator))['id']}"
    source = calculator / "calculator.py"
    source.write_text(source.read_text().replace("left / right", "left * right"))
    (branch,) = client.get(f"/api{path}/branches").json()

    *_, ended = events(client, f"/operations/{post(client, f'{path}/checks', base=branch)['id']}")

    check = client.get(f"/api/checks/{ended['result']}").json()
    assert check["verdict"] == "failed" and "test_calculator.py::test_divide" in check["broken"]
    assert "+    return left * right\n" in check["diff"]
    assert client.get(f"/api/checks/{check['id']}/fix.patch").text == check["diff"]
    assert [listed["id"] for listed in client.get("/api/checks").json()["items"]] == [check["id"]]


def test_a_check_that_cannot_be_made_says_why_with_its_steps(calculator, client):
    path = f"/repositories/{post(client, '/repositories', path=str(calculator))['id']}/checks"

    *_, ended = events(client, f"/operations/{post(client, path)['id']}")

    assert ended["problem"]["steps"][0]["arguments"]["commit"] == "HEAD"
    assert refusal(client.post(f"/api{path}", json={"head": "a", "commit": "b"})) == (422, "invalid")
    assert refusal(client.get("/api/checks/unknown")) == (404, "not_found")
