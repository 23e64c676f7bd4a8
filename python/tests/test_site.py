import subprocess
import sys


def test_a_warning_shows_in_a_program_that_has_not_set_up_logging():
    program = "from covey_client.site import log; log.info('quiet'); log.warning('No connection')"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stderr == "No connection\n"
