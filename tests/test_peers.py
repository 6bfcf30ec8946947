import os
import socket

from flywheel.access.peers import is_other_user, peer_user


def test_the_user_behind_a_loopback_connection_is_known_until_they_hang_up():
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()) as client:
        scope = {"client": client.getsockname(), "server": listener.getsockname()}
        assert (peer_user(scope), is_other_user(scope)) == (os.getuid(), False)
        client.close()
        assert is_other_user(scope)
