# A project of its own, which uses an installed Rushlight. docs/cpp.md has the commands.
cmake_minimum_required(VERSION 3.22)
project(embed LANGUAGES CXX)

find_package(rushlight 0.1 REQUIRED)
add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE rushlight::rushlight)
