import hypothesis
import pytest

from tests.support import tools
from tests.support.agent import Agent
from tests.support.suite import Suite

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=tools.CTEST_VERSIONS)
def ctest(request):
    """The path of each ctest version in turn."""
    return tools.cmake_tool("ctest", request.param)


@pytest.fixture
def start_agent(tmp_path):
    """Starts `serve` on a free port. All agents of one test share a state folder by default."""
    agents = []

    def start(*flags, state_dir=tmp_path / "state", **options):
        agents.append(Agent(state_dir, *flags, **options))
        return agents[-1].wait_until_ready()

    yield start
    for agent in agents:
        agent.stop()


@pytest.fixture
def suite(tmp_path):
    """An empty build tree. Its gate is opened at the end, so that no test is left waiting."""
    suite = Suite(tmp_path / "build")
    yield suite
    suite.open_gate()
