<?php
// Says more than a socket holds before it reads the request's body.
echo str_repeat('.', 8 << 20);
echo strlen(file_get_contents('php://input'));
