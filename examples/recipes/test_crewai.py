import asyncio

from crewai import BaseLLM, Crew, Task


class Scripted(BaseLLM):
    """Calls the tool that it is named for, and then repeats its result."""

    def call(self, messages, *arguments, **options):
        said = [message["content"] for message in messages if message["role"] == "assistant"]
        if said:
            return f"Thought: done\nFinal Answer: {said[-1].rpartition('Observation:')[2]}"
        return f'Thought: ask\nAction: {self.model}\nAction Input: {{"order_id": "7"}}'

    def supports_function_calling(self):
        return False


async def test_the_recipe(check):
    from with_crewai import agent_for

    async def ask(user, tool):
        agent = agent_for(Scripted(model=tool), user)
        task = Task(description="Help.", expected_output="An answer.", agent=agent)
        return str(await asyncio.to_thread(Crew(agents=[agent], tasks=[task]).kickoff))

    await check(ask)
