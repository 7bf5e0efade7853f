"""The engines that simulate circuits."""
