std_msgs/Header header
uint32 height
uint32 width
Event[] events
