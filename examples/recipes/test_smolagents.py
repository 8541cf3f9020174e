from smolagents import ChatMessage, Model


class Scripted(Model):
    """Writes code that calls the tool that it is named for."""

    def generate(self, messages, **options):
        code = f"<code>final_answer({self.model_id}(order_id='7'))</code>"
        return ChatMessage(role="assistant", content=code)


async def test_the_recipe(check):
    from with_smolagents import agent_for

    async def ask(user, tool):
        return agent_for(Scripted(model_id=tool), user).run("Help.", max_steps=1)

    await check(ask)
