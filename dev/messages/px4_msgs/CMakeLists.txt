cmake_minimum_required(VERSION 3.20)
project(px4_msgs)
include(../messages.cmake)
