from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part


class Scripted(BaseLlm):
    """Calls the tool that the user names, and then repeats its result."""

    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[0]
        if last.function_response:
            part = Part(text=str(last.function_response.response))
        else:
            part = Part.from_function_call(name=last.text, args={"order_id": "7"})
        yield LlmResponse(content=Content(role="model", parts=[part]))


async def test_the_recipe(check):
    from with_google_adk import agent_for

    runner = InMemoryRunner(agent_for(Scripted(model="scripted")), app_name="shop")

    async def ask(user, tool):
        session = await runner.session_service.create_session(app_name="shop", user_id=user)
        message = Content(role="user", parts=[Part(text=tool)])
        run = runner.run_async(user_id=user, session_id=session.id, new_message=message)
        return [event async for event in run][-1].content.parts[0].text

    await check(ask)
