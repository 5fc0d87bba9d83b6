cmake_minimum_required(VERSION 3.20)
project(mavros_msgs)
include(../messages.cmake)
