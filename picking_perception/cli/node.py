"""`picking-perception node`: the ROS 2 node."""

from argparse import REMAINDER, SUPPRESS, ArgumentParser, Namespace

from picking_perception.cli.options import add_settings_options, settings_from
from picking_perception.core.errors import PickingError


def add_arguments(parser: ArgumentParser) -> None:
    add_settings_options(parser)
    parser.add_argument(
        "--ros-args",
        nargs=REMAINDER,
        default=[],
        help="The rest is for ROS. Its parameters win over --config and --set.",
    )
    # argparse ends the remainder at `--`, after which ROS allows further --ros-args.
    parser.add_argument("more_ros_args", nargs=REMAINDER, help=SUPPRESS)


def run(args: Namespace) -> None:
    settings = settings_from(args)
    from picking_perception.ros import transport
    from picking_perception.ros.head_start import HeadStart

    transport.prefer_udp()  # It sets a variable, which is unsafe once other threads run.
    head_start = HeadStart(settings)
    try:
        from picking_perception.ros.main import run_node
    except ModuleNotFoundError as error:
        raise PickingError(
            f"the node needs ROS 2, and {error.name} is missing: source its setup.bash, "
            "and install the package's dependencies with rosdep"
        ) from error
    run_node(settings, head_start, ["node", "--ros-args", *args.ros_args, *args.more_ros_args])
